"""Networks with open sizes, made without a file, and a count of the programs that models make."""

import numpy as np

import armnn_core as armnn
from armnn_core.backend import sizes
from armnn_core.compiler.parsing import FoldingNetwork, ModelSource, Scope
from armnn_core.graph.substitution import Substitution
from armnn_core.layers.descriptor import Composite
from armnn_ref import BackendFactory
from armnn_tools.conformance import disagreement
from armnn_tools.records import logged

from .backends import runtime_with


class DrawnSource(ModelSource):
    """`draw(network, *inputs)` returns the output, or several. `None` in `inputs` is open."""

    def __init__(self, draw, inputs):
        self.draw, self.inputs, self.outputs = draw, inputs, {}

    def build(self, shapes, values, scope):
        network = FoldingNetwork(BackendFactory(), values, scope)
        inputs = [
            network.input(name, shapes[name], info.dtype, quantization=info.quantization)
            for name, info in self.inputs.items()
        ]
        results = self.draw(network, *inputs)
        for index, x in enumerate([results] if isinstance(results, armnn.Tensor) else results):
            network.output(f"output{index}", x)
        return network


def load_open(backend, draw, *infos, alone=True, precision="fp32", **creation):
    source = DrawnSource(draw, {f"input{index}": info for index, info in enumerate(infos)})
    host = creation or {"runtime": runtime_with(backend)}
    backends = (backend,) if alone else (backend, "CpuRef")
    return armnn.load(source, backends=backends, precision=precision, **host)


def programs_made():
    """A list with an item for each program made in the block: its pins, by dimension."""
    return logged("armnn.programs", "pins")


def _replay(original):
    def draw(network, *inputs):
        tensors = dict(zip(original.inputs.values(), inputs))
        for layer in original.layers:
            operands = [tensors.get(x, x) for x in layer.inputs]
            if len(layer.outputs) == 1:
                kind = {"dtype": layer.output.dtype, "quantization": layer.output.quantization}
                results = [network.add(layer.descriptor, *operands, **kind)]
            else:
                results = network.add_many(layer.descriptor, *operands)
            tensors.update(zip(layer.outputs, results))
        return [tensors.get(x, x) for x in original.outputs.values()]

    return draw


def _opened(x, network):
    """An axis stays fixed if it has or is given scales, or if a composite broadcasts along it."""
    quantized = [y.output for y in network.layers if y.type == "Quantize" and x in y.inputs]
    fixed = {y.quantization.axis for y in (x, *quantized) if y.quantization}
    if isinstance(network.layers[-1].descriptor, Composite) and x in network.layers[-1].inputs[1:]:
        fixed |= {axis for axis, size in enumerate(x.shape) if size == 1}
    return x.info.with_shape(size if axis in fixed else None for axis, size in enumerate(x.shape))


def _shapes_like(draw, infos, arrays):
    """The arrays' shapes, then others that the network takes with the same decisions."""
    source, scope = DrawnSource(draw, {str(i): x for i, x in enumerate(infos)}), Scope()
    shapes = {
        name: tuple(n or scope.symbol(name, size) for n, size in zip(info.shape, array.shape))
        for (name, info), array in zip(source.inputs.items(), arrays)
    }
    network = source.build(shapes, {}, scope)
    network.finish({})
    free = dict.fromkeys(n for x in network.inputs.values() for n in x.shape if sizes.is_open(n))
    sample = {n: n.sample for shape in shapes.values() for n in shape if sizes.is_open(n)}
    changes = [{}, {n: n.sample + 3 for n in free}, dict.fromkeys(free, 1)]
    changes += [{n: size} for n in free for size in (0, 1, 2, 2 * n.sample + 1)]
    for change in changes:
        plain = Substitution.at(sample | change)
        found = [plain(x.shape) for x in network.inputs.values()]
        sizes_found = zip(sum(shapes.values(), ()), sum(found, ()))
        values = {n: size for n, size in sizes_found if sizes.is_open(n)}
        if sizes.Evaluator(scope.guards)(values) == list(scope.guards.values()):
            yield found


def _outcome(model, arrays):
    try:
        return list(model.run(*arrays).values())
    except armnn.InvalidArgumentException as error:
        if "out of range" not in str(error):
            raise
        return None


def check_with_open_sizes(case, backend):
    """A conformance case with every axis open that its layers allow, at several sizes.

    The backend must take it alone, in one program, and agree with CpuRef.
    """
    network, arrays = case.build()
    draw, infos = _replay(network), [_opened(x, network) for x in network.inputs.values()]
    shapes = list(dict.fromkeys(map(tuple, _shapes_like(draw, infos, arrays))))
    inputs = [list(map(np.resize, arrays, shape)) for shape in shapes]
    with programs_made() as reference_programs, load_open("CpuRef", draw, *infos) as reference:
        expected = [_outcome(reference, x) for x in inputs]
    with programs_made() as programs, load_open(backend, draw, *infos) as model:
        found = [_outcome(model, x) for x in inputs]
    assert programs == reference_programs, programs
    last = network.layers[-1]
    for shape, given, actual, wanted in zip(shapes, inputs, found, expected):
        assert (actual is None) == (wanted is None), shape
        values = dict(zip(network.inputs.values(), given))
        operands = [values.get(x, x.data) for x in last.inputs]
        problem = wanted is not None and disagreement(last, actual, wanted, inputs=operands)
        assert not problem, (shape, problem)
    return programs
