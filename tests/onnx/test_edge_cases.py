"""Faults that other runtimes have had: each with its known answer, then its whole kind."""

import itertools

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

from tests.support.onnx_models import Fixed, assert_agrees, one_node, random, run_on


def ramp(*shape, start=0):
    return np.arange(start, start + np.prod(shape), dtype=np.float32).reshape(shape)


def ones(*shape):
    return Fixed(np.ones(shape, np.float32))


KNOWN = {
    "average over a window that ceil_mode adds": (
        one_node(
            "AveragePool",
            ramp(1, 1, 9, start=1),
            kernel_shape=[7],
            strides=[3],
            pads=[3, 3],
            ceil_mode=1,
            count_include_pad=1,
        ),
        [10 / 7, 4, 39 / 7, 4],
    ),
    "padding on one side": (
        one_node("Conv", ramp(1, 1, 4, 4), ones(1, 1, 3, 3), strides=[2, 2], pads=[0, 0, 1, 1]),
        [45, 39, 66, 50],
    ),
    "dilated SAME": (
        one_node(
            "Conv", ramp(1, 1, 5, start=1), ones(1, 1, 3), dilations=[2], auto_pad="SAME_UPPER"
        ),
        [4, 6, 9, 6, 8],
    ),
    "constant first": (one_node("Sub", Fixed(np.float32(1)), ramp(5)), [1, 0, -1, -2, -3]),
    "strided input": (
        one_node("Identity", ramp(1, 2, 2, 2).transpose(0, 2, 3, 1)),
        [0, 4, 1, 5, 2, 6, 3, 7],
    ),
}


@pytest.mark.parametrize("name", KNOWN)
def test_known_answer(backend, name):
    (model, feeds), expected = KNOWN[name]
    (actual,) = run_on(backend, model, feeds, alone=True)
    np.testing.assert_allclose(actual.ravel(), expected, rtol=1e-6)


@pytest.mark.parametrize("rank", [1, 2, 3])
@pytest.mark.parametrize(
    ("operator", "options"),
    [("AveragePool", {"count_include_pad": 1}), ("AveragePool", {}), ("MaxPool", {})],
)
def test_ceil_mode(backend, operator, options, rank):
    x = random(2, 3, *(9, 8, 5)[:rank])
    for kernel, stride, before, after in (5, 3, 2, 2), (3, 2, 0, 1), (2, 3, 1, 0), (2, 2, 1, 1):
        window = {
            "kernel_shape": [kernel] * rank,
            "strides": [stride] * rank,
            "pads": [before] * rank + [after] * rank,
        }
        assert_agrees(backend, *one_node(operator, x, ceil_mode=1, **window, **options), alone=True)


@pytest.mark.parametrize("groups", [1, 2, 4])
def test_uneven_padding(backend, groups):
    x, weights = random(1, 4, 6, 7), Fixed(random(8, 4 // groups, 3, 2))
    for pads in [0, 0, 1, 1], [2, 0, 0, 1], [1, 3, 0, 0], [0, 1, 4, 0]:
        case = one_node("Conv", x, weights, group=groups, strides=[2, 2], pads=pads)
        assert_agrees(backend, *case, alone=True)


@pytest.mark.parametrize("mode", ["SAME_UPPER", "SAME_LOWER"])
@pytest.mark.parametrize("rank", [1, 2])
def test_dilated_same_convolution(backend, mode, rank):
    """ONNX Runtime refuses these, so the oracle is ONNX's reference."""
    x = random(1, 2, *(8, 7)[:rank])
    for taps, dilation, stride in (3, 2, 1), (2, 3, 1), (2, 3, 2), (4, 2, 3):
        weights = Fixed(random(3, 2, *[taps] * rank))
        steps = {"dilations": [dilation] * rank, "strides": [stride] * rank}
        model, feeds = one_node("Conv", x, weights, auto_pad=mode, **steps)
        (expected,) = ReferenceEvaluator(model).run(None, feeds)
        (actual,) = run_on(backend, model, feeds, alone=True)
        np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-5, strict=True)


@pytest.mark.parametrize("operator", ["Sub", "Div", "Pow", "Less", "PRelu", "MatMul"])
def test_constant_first(backend, operator):
    x = np.abs(random(3, 3)) + 0.5
    shapes = {"MatMul": [(3,), (2, 3)], "PRelu": [(2, 3, 3)]}.get(operator, [(), (3, 1), (2, 1, 3)])
    for shape in shapes:
        constant = random(*shape, seed=1)
        constant = np.abs(constant) if operator == "Pow" else constant
        assert_agrees(backend, *one_node(operator, Fixed(constant), x), alone=True)


@pytest.mark.parametrize("operator", ["Identity", "Relu"])
def test_inputs_in_any_memory_order(backend, operator):
    for order in itertools.permutations(range(3)):
        x = ramp(2, 3, 8)[:, ::-1, ::2].transpose(order)
        np.testing.assert_array_equal(run_on(backend, *one_node(operator, x), alone=True)[0], x)
