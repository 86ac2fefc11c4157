"""The corners of the rules that ONNX's node tests leave out, against ONNX Runtime and NumPy."""

import numpy as np
import pytest
from hypothesis import assume, example, given
from hypothesis import strategies as st

import armnn_core as armnn
from tests.support.onnx_models import Fixed, assert_agrees, one_node, random, run_on


def agrees(*arguments, **attributes):
    assert_agrees("CpuRef", *one_node(*arguments, **attributes))


def integers(count, least, most):
    return st.lists(st.integers(least, most), min_size=count, max_size=count)


@st.composite
def windows(draw):
    """An image's sizes, and the attributes of a window that fits it."""
    rank = draw(st.integers(1, 3))
    kernel = draw(integers(rank, 1, 3))
    return draw(integers(rank, 5, 8)), {
        "kernel_shape": kernel,
        "strides": draw(integers(rank, 1, 3)),
        "dilations": draw(integers(rank, 1, 2)),
        "pads": [draw(st.integers(0, taps - 1)) for taps in kernel * 2],
    }


VOLUME = {
    "kernel_shape": [3, 2, 3],
    "strides": [2, 1, 2],
    "dilations": [2, 1, 1],
    "pads": [1, 0, 2, 2, 1, 0],
}


@given(windows(), integers(3, 1, 3), st.booleans())
@example(([7, 5, 6], VOLUME), [3, 1, 2], True)  # Depthwise.
@example(([7, 5, 6], VOLUME), [3, 1, 1], False)
def test_conv(window, channels, fixed):
    (sizes, attributes), (groups, inputs, outputs) = window, channels
    weights = (
        random(groups * outputs, inputs, *attributes["kernel_shape"]),
        random(groups * outputs),
    )
    x = random(2, groups * inputs, *sizes)
    agrees("Conv", x, *(map(Fixed, weights) if fixed else weights), group=groups, **attributes)


@given(windows(), integers(3, 1, 3), st.sampled_from(["pads", "SAME_UPPER", "SAME_LOWER", "shape"]))
def test_conv_transpose(window, channels, sizing):
    (sizes, attributes), (groups, inputs, outputs) = window, channels
    attributes["output_padding"] = [stride // 2 for stride in attributes["strides"]]
    if sizing != "pads":
        del attributes["pads"]
        assume(all(np.greater_equal(attributes["kernel_shape"], attributes["strides"])))
    if sizing == "shape":
        attributes["output_shape"] = [n * step for n, step in zip(sizes, attributes["strides"])]
    elif sizing != "pads":
        attributes["auto_pad"] = sizing
    weights = Fixed(random(groups * inputs, outputs, *attributes["kernel_shape"]))
    x, bias = random(2, groups * inputs, *sizes), Fixed(random(groups * outputs))
    agrees("ConvTranspose", x, weights, bias, group=groups, **attributes)


@pytest.mark.parametrize(
    ("depth", "taps", "stride", "dilation", "crops", "extra"),
    [
        (3, 2, 2, 1, (0, 0), 0),
        (3, 3, 2, 1, (1, 1), 1),
        (4, 2, 5, 3, (0, 2), 4),
        (2, 3, 2, 2, (3, 0), 0),
        (1, 2, 4, 1, (0, 0), 3),
    ],
)
def test_conv_transpose_along_depth(backend, depth, taps, stride, dilation, crops, extra):
    operands = random(2, 4, depth, 3, 2), Fixed(random(4, 3, taps, 2, 3)), Fixed(random(6))
    attributes = {"strides": [stride, 2, 2], "dilations": [dilation, 1, 1], "group": 2}
    attributes |= {"pads": [crops[0], 0, 1, crops[1], 0, 0], "output_padding": [extra, 0, 1]}
    assert_agrees(backend, *one_node("ConvTranspose", *operands, **attributes))


@given(windows(), st.booleans(), st.booleans())
def test_pooling(window, ceil_mode, option):
    sizes, attributes = window
    x, attributes = random(2, 3, *sizes), {**attributes, "ceil_mode": int(ceil_mode)}
    agrees("MaxPool", x, outputs="y,indices", storage_order=int(option), **attributes)
    agrees("LpPool", x, p=2 + option, **attributes)
    agrees("AveragePool", x, count_include_pad=int(option and not ceil_mode), **attributes)


@given(
    st.sampled_from(["nearest", "linear", "cubic"]),
    st.sampled_from(["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"]),
    st.sampled_from(["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]),
    integers(4, 2, 14),
    st.booleans(),
)
def test_resize(mode, transform, rounding, sizes, by_scale):
    height, width, *wanted = sizes
    scales = Fixed(np.float32([1, 1, 0.3 + wanted[0] / 5, 0.3 + wanted[1] / 5]))
    operands = (scales,) if by_scale else (None, Fixed([1, 2, *wanted]))
    options = {"coordinate_transformation_mode": transform, "nearest_mode": rounding}
    agrees("Resize", random(1, 2, height, width), None, *operands, mode=mode, **options)


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_older_forms_of_resize(mode):
    x, scales = random(1, 2, 5, 4), np.float32([1, 1, 2, 1.5])
    agrees("Upsample", x, scales=scales.tolist(), mode=mode, opset=7)
    agrees("Upsample", x, Fixed(scales), mode=mode, opset=9)
    agrees("Resize", x, Fixed(scales), mode=mode, opset=10)
    agrees("Resize", x, Fixed(np.float32([1, 1, 0.6, 0.7])), mode=mode, opset=10)


@given(integers(2, -8, 8), st.sampled_from([-3, -1, 1, 2]), st.integers(-2, 1))
def test_slice(bounds, step, axis):
    agrees("Slice", random(5, 4), *(Fixed([x]) for x in (*bounds, axis, step)))


@given(integers(4, -1, 2), st.sampled_from(["constant", "edge", "reflect", "wrap"]))
def test_pad(pads, mode):
    agrees("Pad", random(5, 6), Fixed(pads), np.float32(1.5), mode=mode)


@pytest.mark.parametrize("mode", ["edge", "reflect", "wrap"])
def test_pad_wider_than_the_input(mode):
    x = random(2, 3)
    (actual,) = run_on("CpuRef", *one_node("Pad", x, Fixed([0, 7, 5, 4]), mode=mode))
    np.testing.assert_array_equal(actual, np.pad(x, [(0, 5), (7, 4)], mode))


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("bhqd,bhkd->bhqk", [(2, 3, 4, 5), (2, 3, 6, 5)]),
        ("ij,jk,kl", [(2, 3), (3, 4), (4, 5)]),
        ("...ij,...jk->...ki", [(2, 1, 3, 4), (5, 4, 2)]),
        ("iij,jk->ki", [(3, 3, 2), (2, 4)]),
        ("ab,cd->dab", [(2, 3), (4, 5)]),
        ("ij,ij->", [(2, 1), (2, 3)]),
        ("bA", [(2, 3)]),
        (",i->i", [(), (3,)]),
    ],
)
def test_einsum(equation, shapes):
    operands = [random(*shape, seed=index) for index, shape in enumerate(shapes)]
    (actual,) = run_on("CpuRef", *one_node("Einsum", *operands, equation=equation))
    np.testing.assert_allclose(actual, np.einsum(equation, *operands), 1e-5, 1e-5, strict=True)


@given(
    st.sampled_from(["linear", "nearest", "cubic"]),
    st.sampled_from(["zeros", "border", "reflection"]),
    st.integers(0, 1),
)
def test_grid_sample(mode, padding, align):
    grid = random(2, 4, 5, 2)
    agrees(
        "GridSample", random(2, 3, 6, 7), grid, mode=mode, padding_mode=padding, align_corners=align
    )


def recurrent_case(operator, direction, lengths=None, **attributes):
    gates, count = {"RNN": 1, "GRU": 3, "LSTM": 4}[operator], 1 + (direction == "bidirectional")
    weights = [
        Fixed(random(count, *shape) / 2) for shape in [(gates * 4, 6), (gates * 4, 4), (gates * 8,)]
    ]
    states = [random(count, 3, 4)]
    if operator == "LSTM":
        states += [random(count, 3, 4, seed=1), Fixed(random(count, 12))]
    outputs = "y,hidden,cell" if operator == "LSTM" else "y,hidden"
    operands = random(5, 3, 6), *weights, lengths, *states
    return one_node(
        operator, *operands, outputs=outputs, hidden_size=4, direction=direction, **attributes
    )


@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize(
    ("operator", "options"),
    [
        ("RNN", {}),
        ("RNN", {"lengths": np.int32([5, 2, 3]), "clip": 0.7}),
        ("GRU", {"linear_before_reset": 1}),
        ("GRU", {"lengths": np.int32([5, 0, 3])}),
        ("GRU", {"linear_before_reset": 1, "clip": 0.7}),
        ("LSTM", {"lengths": Fixed(np.int32([5, 5, 5]))}),
        ("LSTM", {"lengths": np.int32([1, 5, 0])}),
        ("LSTM", {"input_forget": 1, "clip": 0.7}),
    ],
)
def test_recurrent(operator, direction, options):
    assert_agrees("CpuRef", *recurrent_case(operator, direction, **options))


def test_recurrent_activations_take_their_parameters_in_turn():
    options = {"activation_alpha": [0.3, 0.1], "activation_beta": [0.4]}
    names = ["HardSigmoid", "Softsign", "LeakyRelu"]
    assert_agrees("CpuRef", *recurrent_case("LSTM", "forward", activations=names, **options))


@pytest.mark.parametrize(("operator", "layer"), [("LSTM", "Lstm"), ("GRU", "Gru")])
def test_usual_recurrences_are_one_layer_for_each_direction(backend, operator, layer):
    model, feeds = recurrent_case(operator, "bidirectional")
    assert [x.type for x in armnn.parse(model).layers].count(layer) == 2
    assert_agrees(backend, model, feeds, alone=True)


X = random(2, 3, 4)
OLDER_OPSETS = [
    (
        7,
        "BatchNormalization",
        [X, *[Fixed(np.abs(random(3, 4, seed=i))) for i in range(4)]],
        {"spatial": 0},
    ),
    (7, "Clip", [X], {"min": -0.5}),
    (7, "Gemm", [X[0], Fixed(X[1]), Fixed(X[0, :, :1])], {"transB": 1, "alpha": 0.5, "beta": 2.0}),
    (7, "Pad", [X], {"pads": [0, 1, 0, 0, 0, 2], "value": 3.0}),
    (9, "Slice", [X], {"starts": [1, -3], "ends": [9, -1], "axes": [0, 2]}),
    (9, "TopK", [X], {"k": 2, "axis": 1, "outputs": "y,indices"}),
    (11, "Hardmax", [X], {}),
    (11, "LogSoftmax", [X], {"axis": 0}),
    (11, "Softmax", [X], {}),
    (11, "ReduceSum", [X], {"axes": [-1, 0], "keepdims": 0}),
    (11, "Split", [X], {"axis": 2, "split": [1, 3], "outputs": "y,z"}),
    (11, "Squeeze", [X[:1, :1]], {"axes": [1]}),
    (11, "Unsqueeze", [X], {"axes": [-1, 0]}),
    (13, "ReduceL2", [X], {"axes": [1]}),
]


@pytest.mark.parametrize(("opset", "operator", "operands", "attributes"), OLDER_OPSETS)
def test_older_opsets(opset, operator, operands, attributes):
    agrees(operator, *operands, opset=opset, **attributes)


@pytest.mark.parametrize(
    "operator", ["Acos", "Acosh", "Asin", "Asinh", "Atan", "Atanh", "Cosh", "Sinh", "Tan"]
)
def test_formulas_keep_their_precision_at_the_extremes(operator):
    sizes = np.float32(
        [0, 1e-20, 1e-6, 0.3, 0.99999, 1, 1.00001, 7, 89, 1e10, 3e38, np.inf, np.nan]
    )
    x = np.concatenate([sizes, -sizes])
    with np.errstate(all="ignore"):
        function = getattr(np, operator.lower().replace("a", "arc", operator[0] == "A"))
        expected = function(x.astype(np.float64)).astype(np.float32)
    np.testing.assert_allclose(run_on("CpuRef", *one_node(operator, x))[0], expected, rtol=1e-5)
