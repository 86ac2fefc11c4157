"""A backend of API 1.1 chooses its subgraphs, and declares its options."""

import numpy as np
import pytest

import armnn_core as armnn
from armnn_core import TensorInfo, layers
from armnn_core.backend import Option, Split
from tests.support.open_sizes import DrawnSource
from tests.support.plugins import Partial, chain

X = np.float32([[1, -2, 3], [-4, 5, -6]])
STEPS = [layers.Negate(), layers.Abs(), layers.Negate(), layers.Square(), layers.Negate()]


class Choosy(Partial):
    def __init__(self, choose=lambda *_: Split(), compile=lambda _: None):
        super().__init__("Choosy", "Negate", "Abs", "Square")
        self.choosing, self.compiling, self.compiled = choose, compile, []

    def choose(self, subgraph, graph):
        return self.choosing(subgraph, graph)

    def compile(self, subgraph, options):
        if split := self.compiling(subgraph):
            return split
        self.compiled.append([layer.type for layer in subgraph.layers])
        return super().compile(subgraph, options)

    def get_options(self):
        return {"level": Option(int, 1, "How hard it tries"), "gain": Option(float, None, "")}


def load(backend, register, model=None, version=(1, 1), **options):
    register(backend, version)
    return armnn.load(model or chain(*STEPS), backends=["Choosy", "CpuRef"], **options)


def in_pairs(subgraph, *_):
    return Split(cuts=subgraph.layers[2:3])


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_it_declines_with_the_graph_in_view(register, precision):
    def choose(subgraph, graph):
        last = [x for x in subgraph.layers if x.name == "layer4" and len(graph.layers) >= 5]
        return Split(declined=dict.fromkeys(last, "it comes last"))

    model = load(Choosy(choose), register, precision=precision)
    (last,) = (x for x in model.placement if x.name == "layer4")
    assert (last.backend, last.declined) == ("CpuRef", {"Choosy": "it comes last"})
    assert model.placement[0].backend == "Choosy"
    np.testing.assert_equal(model.run(X)["y"], -X * X)


@pytest.mark.parametrize("when", ["choose", "compile"])
def test_it_cuts_a_subgraph(register, when):
    split = in_pairs if when == "choose" else lambda x: in_pairs(x) if x.layers[2:] else None
    model = load(backend := Choosy(**{when: split}), register)
    assert backend.compiled == [["Negate", "Abs"], ["Negate", "Square"], ["Negate"]]
    np.testing.assert_equal(model.run(X)["y"], -X * X)


def test_it_chooses_anew_for_each_shape(register):
    def choose(subgraph, _):
        large = [x for x in subgraph.layers if x.type == "Abs" and x.output.shape[0] > 2]
        return Split(declined=dict.fromkeys(large, "too large"))

    def draw(network, x):
        return network.add(layers.Abs(), network.add(layers.Negate(), x))

    model = load(Choosy(choose), register, DrawnSource(draw, {"x": TensorInfo([None])}))
    for size, home in (1, "Choosy"), (3, "CpuRef"), (2, "Choosy"):
        assert model.run(np.ones(size, "f"))["output0"].tolist() == [1] * size
        assert [x.backend for x in model.placement] == ["Choosy", home]


def test_a_split_that_changes_nothing_is_an_error(register):
    with pytest.raises(
        armnn.RuntimeException, match="Choosy asks for a Split that changes nothing"
    ):
        load(Choosy(compile=lambda subgraph: Split()), register)


def test_declared_options_are_listed_and_completed(register):
    backend = register(Choosy(), (1, 1))
    backend.create_backend_context = lambda options: options.settings
    runtime = armnn.Runtime(armnn.CreationOptions(backend_options={"Choosy": {"gain": 2}}))
    assert backend.context == {"level": 1, "gain": 2}
    assert runtime.backend_reports[0].options["level"].description == "How hard it tries"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"levle": 2}, "no option 'levle'; it has level, gain"),
        ({"level": "2"}, "type int"),
        ({"level": True}, "type int"),
    ],
)
def test_a_mistyped_option_is_an_error(register, settings, message):
    with pytest.raises(armnn.InvalidArgumentException, match=message):
        load(Choosy(), register, backend_options={"Choosy": settings})
