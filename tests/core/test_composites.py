"""A composite layer and its parts agree, and a plugin for API 1.0 gets the parts."""

import pytest

import armnn_core as armnn
from armnn_core.backend import rewrite
from armnn_core.layers.descriptor import Composite
from armnn_core.layers.listing import LAYER_TYPES
from armnn_tools.conformance import disagreement
from armnn_tools.conformance.cases import SMALL_CASES
from tests.support.backends import load_on
from tests.support.open_sizes import check_with_open_sizes
from tests.support.plugins import Partial

TYPES = tuple(name for name, kind in LAYER_TYPES.items() if issubclass(kind, Composite))
COMPOSITES = [
    case for case in SMALL_CASES if case.name.startswith(TYPES) and not case.invalid_inputs
]


def parts_of(layer):
    return [y for x in rewrite(layer) for y in (parts_of(x) if x.type in TYPES else [x])]


@pytest.mark.parametrize("case", COMPOSITES, ids=str)
def test_an_old_plugin_takes_the_parts(case, register):
    network, inputs = case.build()
    (layer,) = network.layers
    register(Partial("Old", *LAYER_TYPES), (1, 0))
    model = armnn.load(network, backends=["Old", "CpuRef"])
    assert [(x.type, x.backend) for x in model.placement] == [
        (x.type, "Old") for x in parts_of(layer)
    ]
    found, expected = (list(x.run(*inputs).values()) for x in (model, load_on("CpuRef", network)))
    assert disagreement(layer, found, expected) is None


@pytest.mark.parametrize("case", COMPOSITES, ids=str)
def test_the_parts_take_open_sizes(case, monkeypatch):
    from armnn_ref.backend import FUNCTIONS
    from tests.support.backends import runtime_with

    support = runtime_with("CpuRef").device_spec.get_backend("CpuRef").get_layer_support()
    monkeypatch.setattr(support, "layer_types", FUNCTIONS.keys() - TYPES)
    assert len(check_with_open_sizes(case, "CpuRef")) == 1


def test_a_plugin_that_takes_no_part_leaves_the_composite_whole(register):
    register(Partial("Old", "Convolution2d"), (1, 0))
    network, _ = next(case for case in COMPOSITES if case.name.startswith("Attention")).build()
    (place,) = armnn.load(network, backends=["Old", "CpuRef"]).placement
    assert (place.type, place.backend) == ("Attention", "CpuRef")
    assert "1.1" in place.declined["Old"]
