import numpy as np
import pytest

import armnn_core as armnn
from armnn_core import Quantization, TensorInfo, layers
from tests.support.backends import load_on

IMAGE = (1, 4, 4, 3)
WEIGHTS = np.ones((2, 3, 3, 3), np.float32)


@pytest.mark.parametrize(
    ("descriptor", "operands", "message"),
    [
        (layers.Convolution2d(), [], r"takes the inputs \(x, weights, bias\), but has 1"),
        (layers.Convolution2d(), [WEIGHTS[..., :2]], "do not fit 3 input channels"),
        (layers.Convolution2d(), [WEIGHTS, np.ones(3, "f")], r"bias must have shape \(2,\)"),
        (layers.Convolution2d(), [WEIGHTS.astype(np.int8)], "same dtype"),
        (
            layers.Convolution2d(strides=(0, 1)),
            [WEIGHTS],
            "strides must be 2 integers of at least 1",
        ),
        (layers.Convolution2d(strides=2), [WEIGHTS], "strides"),
        (layers.Convolution2d(dilations=(2, 2)), [WEIGHTS], "window of 5 does not fit"),
        (layers.Convolution2d(padding=((-1, 0), (0, 0))), [WEIGHTS], "padding"),
        (
            layers.Convolution2d(padding=((2**30, 0),) * 2, strides=(2**30,) * 2),
            [WEIGHTS],
            "too large",
        ),
        (layers.Pooling2d("median", (2, 2)), [], "choose from max, average, l2"),
        (layers.Activation("swoosh"), [], "choose from"),
        (layers.Addition(), [np.ones(2, "f")], "do not broadcast"),
        (layers.Addition(), [np.ones(3, "d")], "one dtype"),
        (layers.And(), [1], "does not take float32"),
        (layers.Softmax(axis=4), [], "axis 4 does not exist"),
        (layers.Reshape((5, -1)), [], "cannot become"),
        (layers.Reshape((-1, -48)), [], "negative|cannot become"),
        (layers.Permute((0, 1, 1, 2)), [], "not a permutation"),
        (
            layers.StridedSlice((0, 3, 0, 0), (1, 2, 4, 3), (1, 1, 1, 1)),
            [],
            "leave an axis of size 4",
        ),
        (layers.Pad(((0, 0), (4, 0), (0, 0), (0, 0)), mode="reflect"), [], "too much"),
        (layers.Gather(), [np.ones(1, "f")], "int32 or int64"),
        (layers.Merger(), [np.ones((1, 4, 5, 3), "f")], "do not join"),
        (layers.Softmax, [], "not an instance"),
    ],
)
def test_a_layer_that_does_not_fit_is_refused_by_name(descriptor, operands, message):
    network = armnn.Network()
    with pytest.raises(armnn.LayerValidationException, match=f'"culprit": .*({message})'):
        network.add(descriptor, network.input("x", IMAGE), *operands, name="culprit")
    assert network.layers == []


def test_movement_cannot_requantize():
    network = armnn.Network()
    x = network.input("x", (4,), np.int8, quantization=Quantization(0.5))
    with pytest.raises(armnn.LayerValidationException, match="cannot be"):
        network.add(layers.Reshape((2, 2)), x, quantization=Quantization(0.25))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Quantization(0), "positive and finite"),
        (lambda: Quantization(float("nan")), "positive and finite"),
        (lambda: Quantization([1, 2]), "needs an axis"),
        (lambda: TensorInfo((2,), "int8", Quantization(1, 128)), "zero point 128"),
        (lambda: TensorInfo((3,), "int8", Quantization([1, 2], axis=0)), "2 scales"),
        (lambda: TensorInfo((2,), "float32", Quantization(1)), "cannot be quantized"),
        (lambda: TensorInfo((-2,)), "negative"),
        (lambda: TensorInfo((2,), "U3"), "not supported"),
    ],
)
def test_a_bad_type_is_refused(make, message):
    with pytest.raises(armnn.InvalidArgumentException, match=message):
        make()


def test_quantize_rounds_to_even_and_saturates():
    info = TensorInfo((6,), "uint8", Quantization(0.5, 10))
    assert info.quantize([0.25, 0.75, -9, 200, np.nan, np.inf]).tolist() == [
        10,
        12,
        0,
        255,
        10,
        255,
    ]
    assert info.dequantize([0, 11]).tolist() == [-5, 0.5]


def test_a_graph_is_checked_as_it_grows():
    network, other = armnn.Network(), armnn.Network()
    x = network.input("x", (2,))
    with pytest.raises(armnn.GraphValidationException, match="two inputs"):
        network.input("x", (2,))
    with pytest.raises(armnn.GraphValidationException, match="static shape"):
        network.input("open", (None, 2))
    with pytest.raises(armnn.GraphValidationException, match="not in this network"):
        other.add(layers.Abs(), x)
    with pytest.raises(armnn.GraphValidationException, match="no outputs"):
        load_on("CpuRef", network)


def test_changing_an_array_after_adding_it_changes_nothing():
    network, offsets = armnn.Network(), np.ones(2, np.float32)
    network.output("y", network.add(layers.Addition(), network.input("x", (2,)), offsets))
    offsets[:] = 5
    assert load_on("CpuRef", network).run([1, 2])["y"].tolist() == [2, 3]
