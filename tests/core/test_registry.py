import pickle
from types import SimpleNamespace

import pytest

import armnn_core as armnn
from armnn_core import BackendId, BackendRegistry, Compute, DynamicBackend
from armnn_core.backend import BackendVersion, IBackendInternal
from tests.support.plugins import Partial


def test_an_id_is_equal_ordered_and_hashed_as_its_string():
    assert BackendId("CpuAcc") == "CpuAcc" == BackendId(Compute.CpuAcc)
    assert {BackendId("b"): 1}["b"] == 1
    assert sorted([BackendId("b"), "c", BackendId("a")]) == ["a", "b", "c"]
    assert pickle.loads(pickle.dumps(BackendId("a"))) == "a"


def test_compute_keeps_arm_nns_values():
    values = {member.name: member.value for member in Compute}
    assert values == {"CpuRef": 0, "CpuAcc": 1, "GpuAcc": 2, "Undefined": 5}
    assert BackendId(Compute.Undefined) == "Unknown"


@pytest.mark.parametrize("name", ["", None, 1])
def test_an_id_is_a_string_that_is_not_empty(name):
    with pytest.raises(armnn.InvalidArgumentException, match="non-empty string"):
        BackendId(name)


def test_registry():
    registry = BackendRegistry()
    registry.register(Compute.CpuAcc, dict)
    registry.register("Toy", list)
    assert (len(registry), registry.get_backend_ids()) == (2, ["CpuAcc", "Toy"])
    assert registry.get_factory("CpuAcc") is dict
    with pytest.raises(armnn.InvalidArgumentException, match="Toy already registered as backend"):
        registry.register(BackendId("Toy"), set)
    registry.deregister("Toy")
    for method in registry.get_factory, registry.deregister:
        with pytest.raises(ValueError, match="Toy has no backend factory registered"):
            method("Toy")
    assert BackendRegistry.instance() is BackendRegistry.instance() is not registry


def module(**symbols):
    defaults = {
        "GetBackendId": lambda: "Toy",
        "GetVersion": lambda: (1, 0),
        "BackendFactory": lambda: Partial("Toy"),
    }
    return SimpleNamespace(**{**defaults, **symbols})


def test_dynamic_backend():
    plugin = DynamicBackend(module())
    assert (plugin.get_backend_id(), plugin.get_backend_version()) == ("Toy", BackendVersion(1, 0))
    assert plugin.get_backend() is not plugin.get_backend()
    assert plugin.get_factory_function()().get_id() == "Toy"
    plugin.close()
    with pytest.raises(armnn.RuntimeException, match="closed"):
        plugin.get_backend()


def test_dynamic_backend_needs_a_module():
    with pytest.raises(armnn.InvalidArgumentException):
        DynamicBackend(None)


@pytest.mark.parametrize(
    ("symbols", "message"),
    [
        ({"GetBackendId": None}, "does not define the function GetBackendId"),
        ({"GetVersion": None}, "GetVersion"),
        ({"BackendFactory": 3}, "BackendFactory"),
        ({"GetBackendId": lambda: 7}, "invalid id 7"),
        ({"GetBackendId": lambda: ""}, "invalid id"),
        ({"GetBackendId": lambda: "Unknown"}, "invalid id"),
        ({"GetBackendId": lambda: 1 / 0}, "ZeroDivisionError"),
        ({"GetVersion": lambda: "1.0"}, r"not \(major, minor\)"),
        ({"GetVersion": lambda: (2, 0)}, r"Toy .* 2\.0.* 1\.2; upgrade armnn-core"),
        ({"GetVersion": lambda: (1, 3)}, r"Toy .* 1\.3.* 1\.2"),
        ({"GetVersion": lambda: (0, 9)}, r"Toy .* 0\.9.* 1\.2; upgrade the plugin"),
    ],
)
def test_a_faulty_module_is_refused(symbols, message):
    with pytest.raises(armnn.RuntimeException, match=message):
        DynamicBackend(module(**symbols))


@pytest.mark.parametrize("made", [None, "Toy", Partial("Other")])
def test_a_factory_must_give_its_backend(made):
    with pytest.raises(armnn.RuntimeException, match="factory of Toy"):
        DynamicBackend(module(BackendFactory=lambda: made)).get_backend()


def test_an_older_minor_version_stays_compatible(monkeypatch):
    monkeypatch.setattr(IBackendInternal, "get_api_version", lambda: BackendVersion(1, 10))
    assert DynamicBackend(module(GetVersion=lambda: (1, 2))).get_backend_version().minor == 2
