"""Graphs on images of open batch, height and width, with shape arithmetic as exporters write it.

Each step keeps the batch and the channels, and takes any height and width of at least 1.
"""

import numpy as np

from tests.support.onnx_models import declared, model_of, node, random

CHANNELS = 4
STEPS = {}


class OpenGraph:
    """`steps` are pairs of a name and a variant from 0 to 3."""

    def __init__(self, steps):
        self.nodes, self.constants = [], {}
        self._empty_axes = [STEPS[name][1] for name, _ in steps]
        x = "x"
        for name, variant in steps:
            x = STEPS[name][0](self, x, variant)
        self.nodes += [node("Identity", x, "y"), node("Concat", "x,z", "joined", axis=3)]
        inputs = [declared(name, ["n", CHANNELS, "h", "w"]) for name in "xz"]
        self.model = model_of(self.nodes, inputs, "y,joined", self.constants).SerializeToString()

    def takes_empty(self, *sizes):
        """Whether ONNX Runtime can be trusted with this batch, height and width."""
        empty = {axis for axis, size in zip("nhw", sizes) if size == 0}
        return all(empty <= set(axes) for axes in self._empty_axes)

    def __call__(self, operator, *operands, outputs=1, **attributes):
        """An operand is a tensor's name or a constant."""
        names = [x if isinstance(x, str) else self._constant(x) for x in operands]
        results = [f"t{len(self.nodes)}_{index}" for index in range(outputs)]
        self.nodes.append(node(operator, ",".join(names), ",".join(results), **attributes))
        return results if outputs > 1 else results[0]

    def size(self, x, axis):
        return self("Gather", self("Shape", x), axis)

    def shape(self, *sizes):
        parts = [self("Unsqueeze", n, [0]) if isinstance(n, str) else [n] for n in sizes]
        return self("Concat", *parts, axis=0)

    def _constant(self, values):
        array = np.asarray(values)
        name = f"c{len(self.constants)}"
        self.constants[name] = array.astype(np.float32) if array.dtype.kind == "f" else array
        return name


def step(empty_axes=""):
    return lambda function: STEPS.setdefault(function.__name__, (function, empty_axes))[0]


def weights(*shape):
    return random(*shape) / np.sqrt(np.prod(shape[1:]))


@step("n")
def convolution(g, x, variant):
    padding = {"auto_pad": ["SAME_UPPER", "SAME_LOWER"][variant // 2]}
    options = {"strides": [2, 1], **padding} if variant % 2 else {"pads": [1, 1, 1, 1]}
    groups = CHANNELS if variant >= 2 else 1
    kernel = weights(CHANNELS, CHANNELS // groups, 3, 3)
    return g("Relu", g("Conv", x, kernel, random(CHANNELS), group=groups, **options))


@step()
def transposed_convolution(g, x, variant):
    options = [{}, {"pads": [1] * 4, "output_padding": [1, 0]}, {"auto_pad": "SAME_UPPER"}, {}]
    kernel = weights(CHANNELS, CHANNELS, *[[2, 2], [3, 3], [3, 3], [1, 3]][variant])
    return g("ConvTranspose", x, kernel, strides=[2, 1 + variant % 2], **options[variant])


@step("n")
def pooling(g, x, variant):
    window = {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1] * 4, "ceil_mode": 1}
    if variant == 3:
        return g("MaxPool", x, kernel_shape=[2, 3], strides=[2, 2], auto_pad="SAME_UPPER")
    options = {"count_include_pad": variant - 1} if variant else {}
    return g("AveragePool" if variant else "MaxPool", x, **window, **options)


@step()
def pooling_indices(g, x, variant):
    window = {"kernel_shape": [3, 3], "pads": [1] * 4, "strides": [1 + variant // 2, 2]}
    ramp = g("CumSum", g("CumSum", g("Add", g("Abs", x), 1.0), 2), 3)  # It has no ties.
    _, indices = g("MaxPool", ramp, outputs=2, storage_order=variant % 2, **window)
    return g("Div", g("Cast", indices, to=1), 256.0)


@step()
def resize_by_scales(g, x, variant):
    mode = ["nearest", "linear", "linear", "cubic"][variant]
    return g("Resize", x, "", [1, 1, *([2.0, 1.0] if variant < 2 else [1.5, 1.25])], mode=mode)


@step()
def skip_connection(g, x, variant):
    """Down, and up again to the size of what it joins, as in a U-Net or a feature pyramid."""
    small = convolution(g, x, 1)
    transform = ["half_pixel", "align_corners", "asymmetric", "half_pixel"][variant]
    options = {"mode": "linear", "antialias": variant // 3}
    large = g(
        "Resize", small, "", "", g("Shape", x), coordinate_transformation_mode=transform, **options
    )
    return g("Conv", g("Concat", x, large, axis=1), weights(CHANNELS, 2 * CHANNELS, 1, 1))


@step()
def resize_by_float_sizes(g, x, variant):
    image = g("Cast", g("Shape", x, start=2), to=1)
    scaled = g("Cast", g("Ceil", g("Mul", image, [0.7, 1.3][variant % 2])), to=7)
    shape = g("Concat", g("Shape", x, end=2), scaled, axis=0)
    return g("Resize", x, "", "", shape, mode=["linear", "cubic"][variant // 2])


@step("nhw")
def slicing(g, x, variant):
    half = g.shape(g("Div", g.size(x, 3), 2))
    start, stop, stride = [
        (half, [2**63 - 1], 1),
        ([-3], [99], 2),
        ([-1], [-99], -2),
        ([0], [5], 1),
    ][variant]
    return g("Slice", x, start, stop, [3], [stride])


@step()
def padding(g, x, variant):
    missing = g("Mod", g("Neg", g.size(x, 3)), 4)
    pads = g.shape(0, 0, 1, 0, 0, 0, 0, missing)
    return g("Pad", x, pads, mode=["constant", "edge", "wrap", "constant"][variant])


@step("nhw")
def positions(g, x, variant):
    start, delta = [(0, 1), (3, 1), (0, 2), (5, -1)][variant]
    limit = g("Add", g("Mul", g.size(x, 3), delta), start)
    return g("Add", x, g("Sin", g("Cast", g("Range", start, limit, delta), to=1)))


@step("n")
def attention(g, x, variant):
    scores = g("MatMul", x, g("Transpose", x, perm=[0, 1, 3, 2]))
    scores = g("Div", scores, g("Sqrt", g("Cast", g.size(x, 3), to=1)))
    if variant % 2:
        blocked = g("Expand", -1e4, g.shape(g.size(x, 2), g.size(x, 2)))
        scores = g("Add", scores, g("Trilu", blocked, 1, upper=variant // 2))
    return g("MatMul", g("Softmax", scores), x)


@step()
def tokens(g, x, variant):
    last = g("Transpose", x, perm=[0, 2, 3, 1])
    rows = g("Reshape", last, [[0, -1, CHANNELS], [-1, CHANNELS]][variant % 2])
    rows = g("MatMul", rows, weights(CHANNELS, CHANNELS))
    if variant // 2:
        rows = g("LayerNormalization", rows, random(CHANNELS), epsilon=0.1)
    return g("Transpose", g("Reshape", rows, g("Shape", last)), perm=[0, 3, 1, 2])


@step("n")
def statistics(g, x, variant):
    if variant == 3:
        return g("InstanceNormalization", x, random(CHANNELS), random(CHANNELS), epsilon=0.1)
    if variant == 2:
        return g("Mul", x, g("Sigmoid", g("GlobalAveragePool", x)))
    return g("Sub", x, g(["ReduceMean", "ReduceMax"][variant], x, [2 + variant]))


@step("nhw")
def rearranging(g, x, variant):
    if variant == 0:
        return g("Transpose", x, perm=[0, 1, 3, 2])
    if variant == 1:
        return g("Tile", x, [1, 1, 2, 1])
    if variant == 2:
        return g("Concat", x, g("Tanh", x), axis=3)
    return g("Concat", *g("Split", x, outputs=2, axis=1, num_outputs=2)[::-1], axis=1)


@step()
def picking(g, x, variant):
    if variant < 2:
        return g("Add", x, g("Gather", x, [-variant], axis=2 + variant))
    count = g.shape(g("Div", g("Add", g.size(x, 3), 1), 2))
    return g("TopK", x, count, outputs=2, largest=variant - 2)[0]


@step()
def recurrence(g, x, variant):
    operator, gates = [("LSTM", 4), ("GRU", 3), ("RNN", 1), ("LSTM", 4)][variant]
    first = g("Transpose", x, perm=[3, 0, 2, 1])
    matrix = weights(1, gates * CHANNELS, CHANNELS)
    options = {"clip": 0.8, "direction": "reverse"} if variant == 3 else {}
    steps = g("Reshape", first, [0, -1, CHANNELS])
    y = g(operator, steps, matrix, -matrix, hidden_size=CHANNELS, **options)
    return g("Transpose", g("Reshape", y, g("Shape", first)), perm=[1, 3, 2, 0])


@step()
def sampling(g, x, variant):
    grid = g("Transpose", g("Tanh", g("Slice", x, [0], [2], [1])), perm=[0, 2, 3, 1])
    mode = ["zeros", "border", "reflection", "zeros"][variant]
    return g("GridSample", x, grid, padding_mode=mode, align_corners=int(variant == 3))


@step()
def selection(g, x, variant):
    """Sizes from data: some of the columns, and at least the first."""
    columns = g("Range", 0, g.size(x, 3), 1)
    zeros = g("Cast", g("Mul", g("ReduceMax", x, [0, 1, 2], keepdims=0), 0.0), to=7)
    wanted = g("Equal", g("Mod", columns, 2 + variant // 2), zeros)
    if variant % 2:
        kept = g("Compress", x, wanted, axis=3)
    else:
        kept = g("Gather", x, g("Squeeze", g("NonZero", wanted), [0]), axis=3)
    return g("Add", x, g("ReduceMean", kept, [3]))
