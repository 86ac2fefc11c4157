"""What ONNX Runtime's optimizer fuses, against ONNX Runtime."""

import pytest

from tests.support.onnx_models import Fixed, assert_agrees, one_node, random


def agrees(operator, *arguments, **attributes):
    assert_agrees("CpuRef", *one_node(f"com.microsoft.{operator}", *arguments, **attributes))


def vectors(count, size=8):
    return [Fixed(random(size, seed=seed)) for seed in range(count)]


@pytest.mark.parametrize("axis", [1, -1])
def test_simplified_layer_normalization(axis):
    x = random(2, 3, 8)
    model = one_node("SimplifiedLayerNormalization", x, Fixed(random(*x.shape[axis:])), axis=axis)
    assert_agrees("CpuRef", *model)


@pytest.mark.parametrize("skip", [(2, 3, 8), (1, 3, 8), (3, 8)])
@pytest.mark.parametrize(
    ("kind", "parameters"), [("", 1), ("", 3), ("Simplified", 1), ("Simplified", 2)]
)
def test_skip_layer_normalization(kind, parameters, skip):
    operands = random(2, 3, 8, seed=1) / 1000, random(*skip) / 1000, *vectors(parameters)
    agrees(f"Skip{kind}LayerNormalization", *operands, outputs="y,,,sum")
