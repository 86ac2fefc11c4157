import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import armnn_core as armnn
from armnn_core import layers
from armnn_core.backend import LayerSupportBase, Subgraph, Support
from armnn_core.compiler.planning.partition import partition
from armnn_core.layers.descriptor import snake_case
from armnn_core.layers.listing import LAYER_TYPES
from tests.support.plugins import Partial, chain

X = np.arange(6, dtype=np.float32).reshape(2, 3)
THREE = layers.Negate(), layers.Abs(), layers.Square()


class Device(Partial):
    uses_host_memory = False


def places(model):
    return [(place.type, place.backend) for place in model.placement]


def load(*backends, network=None, **options):
    return armnn.load(network or chain(*THREE), backends=[*backends, "CpuRef"], **options)


def test_every_layer_type_has_a_default_that_declines():
    layer = chain(layers.Softmax()).layers[0]
    for name in LAYER_TYPES:
        answer = getattr(LayerSupportBase(), f"is_{snake_case(name)}_supported")(layer)
        assert not answer
        assert "is not implemented" in answer.reason
    assert "is_softmax_supported" in LayerSupportBase().is_layer_supported(layer).reason
    for name in "convolution2d", "l2_normalization", "convert_fp16_to_fp32", "batch_to_space_nd":
        assert hasattr(LayerSupportBase, f"is_{name}_supported")


def test_one_method_claims_the_elementwise_family_and_sees_the_context(register):
    class Family(LayerSupportBase):
        def is_elementwise_supported(self, layer):
            return True

        def is_abs_supported(self, layer):
            return Support.no(self.context)

    register(Partial("Toy", "Negate", "Abs", "Square", layer_support=Family("too hard")))
    model = load("Toy")
    assert places(model) == [("Negate", "Toy"), ("Abs", "CpuRef"), ("Square", "Toy")]
    assert [place.declined for place in model.placement] == [{}, {"Toy": "too hard"}, {}]
    assert (model.run(X)["y"] == X**2).all()


def test_a_hint_is_asked_first(register):
    register(Partial("Toy", "Negate", "Abs"))
    model = armnn.load(
        chain(*THREE),
        backends=["CpuRef", "Toy"],
        hints={"layer1": "Toy", "layer2": "Toy", "layer0": "Npu"},
    )
    assert places(model) == [("Negate", "CpuRef"), ("Abs", "Toy"), ("Square", "CpuRef")]
    assert [list(place.declined) for place in model.placement] == [["Npu"], [], ["Toy"]]


def test_layers_that_nobody_takes_are_all_listed(register):
    register(Partial("Toy", "Abs"))
    with pytest.raises(armnn.InvalidArgumentException, match=r'"layer0" \(Toy: .*"layer2" \(Toy: '):
        armnn.load(chain(*THREE), backends=["Toy"])


def test_a_fault_in_answering_is_a_refusal(register):
    class Faulty(LayerSupportBase):
        def is_abs_supported(self, layer):
            raise KeyError("oops")

    register(Partial("Toy", "Abs", layer_support=Faulty()))
    assert "oops" in load("Toy").placement[1].declined["Toy"]


def test_a_declined_subgraph_goes_to_the_next_backend(register):
    class Picky(Partial):
        def compile(self, subgraph, options):
            if subgraph.layers[0].type == "Negate":
                return Support.no("the compiler says no")
            return super().compile(subgraph, options)

    register(Picky("Toy", "Negate", "Square"))
    model = load("Toy")
    assert places(model) == [("Negate", "CpuRef"), ("Abs", "CpuRef"), ("Square", "Toy")]
    assert model.placement[0].declined == {"Toy": "the compiler says no"}
    assert (model.run(X)["y"] == X**2).all()
    with pytest.raises(armnn.InvalidArgumentException, match="the compiler says no"):
        armnn.load(chain(layers.Negate()), backends=["Toy"])


def test_memcopy_stands_only_where_memory_changes(register):
    register(Device("Npu", "Abs"))
    register(Partial("Host", "Abs"))
    assert places(load("Npu"))[1:4] == [("MemCopy", "Npu"), ("Abs", "Npu"), ("MemCopy", "Npu")]
    assert len(places(load("Host"))) == 3


@pytest.mark.parametrize(
    ("edge", "moved"), [("input", "Negate"), ("output", "Square"), ("mem_copy", "Negate")]
)
def test_a_plugin_is_asked_about_an_edge_layer_if_it_overrides_the_method(register, edge, moved):
    methods = {
        "is_elementwise_supported": lambda self, layer: True,
        f"is_{edge}_supported": lambda self, layer: Support.no("not that"),
    }
    register(
        Device("Npu", "Negate", "Square", layer_support=type("S", (LayerSupportBase,), methods)())
    )
    (place,) = [place for place in load("Npu").placement if place.type == moved]
    assert place.backend == "CpuRef"
    assert "not that" in place.declined["Npu"]


def test_a_layer_from_a_newer_api_is_not_offered_to_an_older_plugin(register, monkeypatch):
    register(Partial("Toy", "Abs"))
    monkeypatch.setattr(layers.Abs, "api_version", lambda self, tensors: (1, 9))
    with pytest.raises(armnn.InvalidArgumentException, match=r"Toy: it predates backend API 1\.9"):
        armnn.load(chain(layers.Abs()), backends=["Toy"])


def test_parallel_branches_share_subgraphs(register):
    register(Partial("Toy", "Negate"))
    network = armnn.Network()
    x = network.input("x", (2, 3))
    for branch in range(5):
        network.output(f"y{branch}", network.add(layers.Abs(), network.add(layers.Negate(), x)))
    spec = armnn.Runtime(armnn.CreationOptions(backends=["Toy", "CpuRef"])).device_spec
    assert [id for id, _ in armnn.optimize(network, None, spec).subgraphs] == ["Toy", "CpuRef"]


@given(st.lists(st.tuples(st.integers(0), st.integers(0), st.sampled_from("ABC")), min_size=1))
def test_subgraphs_can_run_in_their_order(choices):
    network = armnn.Network()
    tensors = [network.input("x", (1,))]
    for a, b, _ in choices:
        tensors.append(
            network.add(layers.Addition(), tensors[a % len(tensors)], tensors[b % len(tensors)])
        )
    backend_of = {layer: id for layer, (*_, id) in zip(network.layers, choices)}

    parts = partition(Subgraph(tuple(network.layers), (tensors[0],), (tensors[-1],)), backend_of)

    ready = {tensors[0]}
    for id, part in parts:
        assert ready.issuperset(part.inputs)
        assert {backend_of[layer] for layer in part.layers} == {id}
        ready.update(part.outputs)
    assert tensors[-1] in ready
    assert sum(len(part.layers) for _, part in parts) == len(choices)
