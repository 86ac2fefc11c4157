import numpy as np
import pytest

import armnn_core as armnn
from armnn_core import layers
from armnn_core.backend import BackendOptions
from tests.support.plugins import Partial, chain

X = np.arange(6, dtype=np.float32).reshape(2, 3)


class Context:
    def __init__(self, options):
        self.options, self.closed = options, False

    def close(self):
        self.closed = True


class WithContext(Partial):
    def create_backend_context(self, options):
        return Context(options)


def start(*backends, **options):
    return armnn.Runtime(armnn.CreationOptions(backends=backends, **options))


def test_arm_nns_steps():
    with start(armnn.Compute.CpuRef) as runtime:
        optimized = armnn.optimize(
            chain(layers.Negate()), [armnn.BackendId("CpuRef")], runtime.device_spec
        )
        loaded = runtime.load_network(optimized)
        assert (loaded.run(X)["y"] == -X).all()
    with pytest.raises(armnn.RuntimeException, match="closed"):
        loaded.run(X)
    with pytest.raises(armnn.RuntimeException, match="closed"):
        runtime.load_network(optimized)


def test_a_context_gets_its_options_and_is_closed(register):
    backend = register(WithContext("Toy"))
    with start("Toy", threads=3, backend_options={"Toy": {"speed": 11}}):
        assert backend.context.options == BackendOptions(threads=3, settings={"speed": 11})
        assert not backend.context.closed
    assert backend.context.closed


def test_only_the_listed_backends_are_started(register):
    backend = register(WithContext("Toy"))
    runtime = start("CpuRef")
    assert backend.context is None
    assert runtime.device_spec.supported_backends == ("CpuRef",)
    assert "asked for" in runtime.backend_reports[0].reason


def test_two_runtimes_are_independent():
    registry = armnn.BackendRegistry.instance()
    registry.register("Toy", lambda: WithContext("Toy", "Negate"))
    try:
        first, second = start("Toy"), start("Toy")
    finally:
        registry.deregister("Toy")
    optimized = armnn.optimize(chain(layers.Negate()), None, first.device_spec)
    first.close()
    assert not second.device_spec.get_backend("Toy").context.closed
    assert (second.load_network(optimized).run(X)["y"] == -X).all()
    assert len(registry) == 0
    assert start("Toy").device_spec.supported_backends == ()


def test_backends_rank_by_priority(register):
    register(Partial("Low", priority=-1))
    register(Partial("Default"))
    ranked = start("Low", "CpuRef", "CpuAcc", "Default").device_spec.supported_backends
    assert ranked == ("Default", "CpuAcc", "CpuRef", "Low")


def test_a_missing_backend_warns_with_the_reason(caplog):
    model = armnn.load(chain(layers.Negate()), backends=["Npu", "CpuRef"])
    assert model.placement[0].backend == "CpuRef"
    assert caplog.text.count("backend Npu is unavailable: no such plugin") == 1


def test_no_backend_left_lists_every_reason(register):
    class Unplugged(Partial):
        def create_backend_context(self, options):
            raise armnn.BackendUnavailableException("no cable")

    register(Unplugged("Toy"))
    with pytest.raises(armnn.InvalidArgumentException, match=r"Toy.*no cable.*Npu.*no such plugin"):
        armnn.load(chain(layers.Negate()), backends=["Toy", "Npu"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"threads": 0}, "threads"),
        ({"threads": "2"}, "threads"),
        ({"backend_options": {"GpuAcc": 1}}, "backend_options"),
        ({"precision": "int4"}, "precision"),
        ({"hints": {"nobody": "CpuRef"}}, '"nobody"'),
        ({"input_shapes": {"x": (1, 3)}}, "options of a file"),
        ({"backends": []}, "no backend"),
    ],
)
def test_a_bad_option_is_named(options, message):
    with pytest.raises(armnn.InvalidArgumentException, match=message):
        armnn.load(chain(layers.Negate()), **{"backends": "CpuRef", **options})


def test_a_borrowed_runtime_stays_open_and_keeps_its_options():
    runtime = start("CpuRef")
    armnn.load(chain(layers.Negate()), runtime=runtime).close()
    assert (armnn.load(chain(layers.Abs()), runtime=runtime).run(-X)["y"] == X).all()
    with pytest.raises(armnn.InvalidArgumentException, match="CreationOptions"):
        armnn.load(chain(layers.Abs()), runtime=runtime, threads=1)
