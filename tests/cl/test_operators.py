"""What the conformance kit's small cases do not reach in the kernels between the products."""

import functools

import numpy as np
import pytest

import armnn_core as armnn
from armnn_cl.compiler import formulas
from armnn_cl.compiler.builder import PlanBuilder
from armnn_cl.compiler.lowering import lower
from armnn_core import Quantization, layers
from armnn_core.backend import Subgraph
from armnn_tools.conformance import Case, check_case
from tests.cl.products import launches
from tests.cl.runtimes import DEVICES, runtime_as
from tests.support.backends import load_on

slow = pytest.mark.slow
CASES = []


def case(*rows):
    """Register a function that draws a network, once for each row of its arguments."""

    def register(draw):
        for row in rows or [()]:
            name = "-".join([draw.__name__, *map(str, row)])
            CASES.append(Case(name, lambda net, row=row: draw(net, *row)))
        return draw

    return register


def extremes(dtype):
    limits = np.iinfo(dtype)
    values = [limits.min, limits.min + 1, -7, -1, 0, 1, 2, 7, 31, 64, limits.max - 1, limits.max]
    return np.array([value for value in values if value >= limits.min], dtype)


@case(("int8",), ("uint16",), ("int32",), ("uint32",), ("int64",), ("uint64",))
def integer_extremes(net, dtype):
    a, b = (net.given(values, dtype) for values in np.meshgrid(*[extremes(dtype)] * 2))
    types = "Multiplication Division FloorDivision FloorModulo Remainder ShiftLeft ShiftRight"
    total = net.add(layers.Abs(), net.add(layers.Negate(), a))
    for name in types.split():
        total = net.add(layers.Addition(), total, net.add(getattr(layers, name)(), a, b))
    return total


@case(("int8",), ("uint32",), ("int64",), ("uint64",))
def saturating_cast(net, dtype):
    powers = np.float32(2) ** np.array([7, 31, 32, 63, 64], np.float32)
    edges = np.concatenate([powers, np.nextafter(powers, 0), [0.9, np.inf, np.nan]])
    return net.add(layers.Cast(), net.given([edges, -edges], np.float32), dtype=dtype)


@case()
def rounding_to_half_inside_a_chain(net):
    x = net.data((64,), "float32", 1000, 2000)
    rounded = net.add(layers.ConvertFp16ToFp32(), net.add(layers.ConvertFp32ToFp16(), x))
    return net.add(layers.Subtraction(), x, rounded)


@case()
def more_numbers_than_arguments(net):
    x = net.data((8, 8), "qint16")
    for _ in range(12):
        x = net.rescaled(layers.Addition(), x, net.data((8,), "qint16", -0.1, 0.1))
    return x


@case()
def more_operands_than_a_launch_takes(net):
    operands = [net.data((3, 4), "float32") for _ in range(22)]
    return functools.reduce(functools.partial(net.add, layers.Addition()), operands)


@case(("float32",), ("float16",), ("qint8",))
def broadcast_quads(net, kind):
    x = net.rescaled(layers.Subtraction(), net.data((3, 1, 8), kind), net.data((3, 5, 1), kind))
    return net.rescaled(layers.Multiplication(), x, net.data((5, 8), kind))


@case(("uint8",), ("int32",))
def scales_along_an_axis(net, dtype):
    """Neither the product nor the Relu may take the Quantize into its launch."""
    quantization = Quantization([0.5, 0.25, 1e-9], [3, 200, 0], axis=1)
    x = net.given(np.arange(-24, 24).reshape(2, 3, 8) / 4, np.float32)
    sources = [
        net.add(layers.FullyConnected(), x, np.eye(8, dtype=np.float32)),
        net.add(layers.Activation("relu"), x),
    ]
    stored = [
        net.add(layers.Quantize(), y, dtype=dtype, quantization=quantization) for y in sources
    ]
    return stored[0], net.add(layers.Negate(), net.add(layers.Dequantize(), stored[1]))


@case(("float32",), ("qint8",), ("int64",))
def tiled_transposes(net, kind):
    return [
        net.add(layers.Permute((0, 2, 1)), net.data((2, 45, 70), kind)),
        net.add(layers.Permute((3, 1, 0, 2)), net.data((2, 3, 13, 33), kind)),
        net.add(layers.Permute((1, 0)), net.data((64, 32), kind)),
    ]


@case(("float16",), ("quint8",))
def wide_words(net, kind):
    x = net.data((1, 3, 4, 16), kind)
    return [
        net.add(layers.Pad(((0, 0), (1, 2), (2, 1), (0, 16))), x),
        net.add(layers.Pad(((0, 0), (2, 2), (1, 1), (0, 0)), mode="reflect"), x),
        net.add(layers.Merger(), x, net.like(x, (1, 3, 4, 8))),
        net.add(layers.BroadcastTo((2, 3, 4, 16)), x),
        net.add(layers.BroadcastTo((5, 16)), net.parameter((1,), kind)),
    ]


@case()
def more_buffers_than_a_launch_takes(net):
    parts = net.add_many(layers.Splitter((2,) * 19), net.data((3, 38), "float32"))
    return net.add(layers.Merger(axis=0), *parts[::-1])


@case(("Mean", "float32"), ("Mean", "qint8"), ("Mean", "int32"), ("max", "float16"))
def long_reductions(net, function, kind):
    reduction = layers.Mean if function == "Mean" else functools.partial(layers.Reduce, function)
    return [
        net.add(reduction((0, 1)), net.data((3, 6007), kind, 1, 3)),
        net.add(reduction((1,)), net.data((2, 4201, 3), kind, 1, 3)),
    ]


@case()
def small_terms_after_a_large_one(net):
    return net.add(layers.Reduce("sum", (0,)), net.given([2**24, *[1] * 8000], np.float32))


@case((0,), (1,))
def long_lines(net, axis):
    shape = (3, 301) if axis else (301, 3)
    x, ties = net.data(shape, "float32", 0, 3), net.data(shape, "int32", 0, 1)
    return [
        net.add(layers.Softmax(axis=axis), x),
        net.add(layers.ArgMinMax("max", axis=axis), ties),
        net.add(layers.CumulativeSum(axis=axis, exclusive=True, reverse=bool(axis)), x),
    ]


@case()
def first_nan_wins(net):
    values = net.random.normal(size=(2, 100))
    values[0, [37, 70, 99]], values[1, 0] = np.nan, np.nan
    return net.add(layers.ArgMinMax("min"), net.given(values, np.float32))


@case(("float16",), ("qint8",))
def image_quads(net, kind):
    x = net.data((2, 7, 6, 8), kind)
    return [
        net.add(layers.Pooling2d("max", (3, 3), strides=(2, 2), padding=layers.SAME), x),
        net.rescaled(layers.Pooling2d("average", (2, 3), dilations=(3, 1), padding=layers.SAME), x),
        net.add(layers.ResizeBilinear((9, 4), half_pixel_centers=True), x),
    ]


@case()
def windows_far_larger_than_the_image(net):
    far = 2**30
    pool = layers.Pooling2d("max", (far, 2), strides=(far // 2, 1), padding=((far, far), (0, 0)))
    return net.add(pool, net.data((1, 3, 4, 2), "float32"))


@case(("none",), ("sum",), ("min",))
def scatters_that_collide(net, reduction):
    x = net.data((6, 5, 8), "int32")
    rows = net.given(net.random.integers(-5, 5, (90, 2)), np.int64)
    cells = net.given(net.random.integers(-5, 5, (4, 40, 7)), np.int64)
    by_cell = layers.ScatterElements(axis=1, reduction=reduction)
    return [
        net.add(layers.ScatterNd(reduction=reduction), x, rows, net.like(x, (90, 8))),
        net.add(by_cell, x, cells, net.like(x, cells.shape)),
    ]


@case()
def nothing_to_read(net):
    empty, x = net.data((3, 0), "float32"), net.data((3, 2), "float32")
    return [
        net.add(layers.Mean((1,)), empty),
        net.add(layers.Reduce("max", (1,)), empty),
        net.add(layers.ScatterNd(), x, net.given(np.zeros((0, 1)), np.int32), net.like(x, (0, 2))),
    ]


def lstm(net, kind, steps, cells, weights):
    x, hidden, cell = (net.data(shape, kind) for shape in [(2, steps, 3), (2, cells), (2, cells)])
    matrices = [weights((4 * cells, depth), kind, -0.1, 0.1) for depth in (3, cells)]
    return net.add_many(layers.Lstm(), x, hidden, cell, *matrices, net.bias(4 * cells, kind))


@case(("float32", 70), ("float16", 5))
def lstm_with_constant_weights(net, kind, cells):
    return lstm(net, kind, 3, cells, net.parameter)


@case()
def lstm_with_variable_weights(net):
    return lstm(net, "float32", 2, 4, net.data)


# A GPU's form of each kernel runs by default: the kit runs the forms that PoCL gets.
_QUICK = {
    "broadcast_quads-float16",
    "image_quads-qint8",
    "long_lines-0",
    "long_reductions-Mean-qint8",
    "lstm_with_constant_weights-float32-70",
    "tiled_transposes-float32",
}


def _runs():
    for device in "native", *DEVICES:
        for each in CASES:
            quick = device == "capped" and each.name in _QUICK
            yield pytest.param(device, each, id=f"{device}-{each}", marks=[] if quick else slow)


@pytest.mark.parametrize(("device", "case"), list(_runs()))
def test_agrees_with_reference(device, case):
    runtime = runtime_as(device)
    armnn.optimize(case.build()[0], ["GpuAcc"], runtime.device_spec)
    result = check_case(case, "GpuAcc", runtime)
    assert result.status == "passed", result.detail


@pytest.mark.parametrize("error", [pytest.param(0, marks=slow), 3, pytest.param(-2, marks=slow)])
def test_division_is_correctly_rounded(monkeypatch, error):
    """Also where the device's own quotient is `error` units off."""
    exact, rough = "rough = a / b", f"rough = as_float(as_int(a / b) + {error})"
    assert exact in formulas._PRIMITIVES
    monkeypatch.setattr(formulas, "_PRIMITIVES", formulas._PRIMITIVES.replace(exact, rough))
    a, b = np.random.default_rng(0).integers(0, 2**32, (2, 4000), np.uint32).view(np.float32)
    a, b = np.append(a, 3 * np.arange(1000, dtype=np.float32)), np.append(b, np.float32([3] * 1000))
    net = armnn.Network()
    net.output("y", net.add(layers.Division(), net.input("a", a.shape), net.input("b", b.shape)))
    with np.errstate(all="ignore"), load_on("GpuAcc", net, alone=True) as model:
        sizes = np.abs([a, b, a / b])
        normal = np.all((sizes > 2.0**-100) & (sizes < 2.0**126), axis=0)
        np.testing.assert_array_equal(model.run(a, b)["y"][normal], (a / b)[normal])


@pytest.mark.parametrize(
    ("descriptor", "operands", "reason"),
    [
        (layers.Power(), "xy", "power is not exact enough"),
        (layers.Reduce("product", (0,)), "x", "an order of its own"),
    ],
)
def test_quantized_layers_that_could_be_a_step_off_are_declined(descriptor, operands, reason):
    net = armnn.Network()
    inputs = (net.input(name, (4,), np.int8, quantization=Quantization(0.1)) for name in operands)
    net.output("z", net.add(descriptor, *inputs))
    with load_on("GpuAcc", net) as model:
        (place,) = model.placement
    assert place.backend == "CpuRef"
    assert reason in place.declined["GpuAcc"]


@pytest.mark.parametrize(
    ("draw", "kernels"),
    [
        (lambda net: broadcast_quads(net, "float32"), ["elementwise"]),
        (lambda net: wide_words(net, "quint8"), ["copy"] * 5),
        (lambda net: tiled_transposes(net, "float32"), ["transpose"] * 3),
        (lambda net: long_reductions(net, "Mean", "float32"), ["reduce"] * 4),
        (lambda net: lstm(net, "float32", 100, 8, net.parameter), [..., "lstm"]),
    ],
)
def test_launches_on_a_discrete_gpu(draw, kernels):
    net, _ = Case("launches", draw).build()
    context = runtime_as("discrete").device_spec.get_backend("GpuAcc").context
    plan = PlanBuilder(context.device, context.traits)
    lower(Subgraph(tuple(net.layers), (*net.inputs.values(),), (*net.outputs.values(),)), plan)
    found = [launch.kernel for launch in launches(plan)]
    assert found == [found[0] if name is ... else name for name in kernels]
