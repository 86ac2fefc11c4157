"""Open sizes against LiteRT, in few programs and without pinning any size."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import armnn_core as armnn
from tests.support.backends import load_on
from tests.support.litert import LiteRT, computed, fed, options, relative_distance, write_model
from tests.support.models import model_names, model_path
from tests.support.open_sizes import programs_made
from tests.tflite.cases import CASES
from tests.tflite.cases.control import Tape
from tests.tflite.cases.operands import SAME, random
from tests.tflite.cases.products import window

INTEGERS = computed("int32")
# It decides the depth multiplier, and whether there is a background class.
PIN_THE_LAST_AXIS = ("DEPTHWISE_CONV_2D", "TFLite_Detection_PostProcess")
# They have a RESHAPE to [1, -1, ...], which mixes the images of a batch in LiteRT too.
RESHAPE_TO_ONE_IMAGE = ("blazeface_fp16.tflite", "ssd_mobilenet_v3_int8.tflite")


def assert_same(found, expected, steps=0):
    for actual, wanted in zip(found, expected, strict=True):
        assert (actual.dtype, actual.shape) == (wanted.dtype, wanted.shape)
        if wanted.dtype.kind in "fc":
            largest = np.abs(wanted[np.abs(wanted) < 1e30].astype(np.complex128)).max(initial=0)
            np.testing.assert_allclose(actual, wanted, rtol=1e-5, atol=1e-5 * largest)
        else:
            np.testing.assert_allclose(actual.astype(np.int64), wanted, rtol=0, atol=steps)


def first_of_each_operator():
    return list({case.operator.name: case for case in reversed(CASES)}.values())


@pytest.mark.parametrize(
    "case",
    [*first_of_each_operator(), *(pytest.param(case, marks=pytest.mark.slow) for case in CASES)],
    ids=lambda case: case.id,
)
def test_an_operator_takes_open_sizes(case):
    """Every axis of its real-valued inputs. It must do what it does with fixed sizes."""
    data, feeds = case.write()
    inputs = load_on("CpuRef", data).inputs
    opened = {
        name: [None] * info.rank
        for name, info in inputs.items()
        if info.dtype.kind in "fc" or (info.quantization and info.quantization.axis is None)
    }
    trials = [feeds]
    for axis, extra in (0, 1), (1, 2), (2, 3):
        grown = [[n + extra * (i == axis) for i, n in enumerate(x.shape)] for x in feeds]
        trials.append(
            [np.resize(x, s) if n in opened else x for n, x, s in zip(inputs, feeds, grown)]
        )
    model = load_on("CpuRef", data, input_shapes=opened)
    for arrays in trials:
        shapes = {name: x.shape for name, x in zip(inputs, arrays)}
        model.reset_state()
        try:
            expected = load_on("CpuRef", data, input_shapes=shapes).run(*arrays)
        except armnn.ArmnnException:
            if {"IF", "WHILE"}.isdisjoint(x.name for x in case.operators):  # A body may not run.
                with pytest.raises(armnn.ArmnnException):
                    model.run(*arrays)
            continue
        with programs_made() as programs:
            assert_same(model.run(*arrays).values(), expected.values())
        assert not any(programs) or case.operator.name in PIN_THE_LAST_AXIS


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[] if "kws" in name else pytest.mark.slow)
        for name in model_names("*.tflite")
        if "unsupported" not in name
    ],
)
def test_a_published_model_takes_any_batch_in_one_program(name):
    path = model_path(name)
    ((input_name, tensor),) = armnn.parse(path).inputs.items()
    info = tensor.info
    x = info.quantize(np.random.default_rng(0).uniform(0, 1, (2, *info.shape[1:])))
    batches = [x[1:]] if name in RESHAPE_TO_ONE_IMAGE else [x, x[1:]]
    with programs_made() as programs:
        model = load_on("CpuAcc", path, input_shapes={input_name: (None, *info.shape[1:])})
        results = [model.run(batch) for batch in batches]
    assert programs == [{}]
    for output, expected in load_on("CpuAcc", path).run(x[1:]).items():
        for result in results:
            assert relative_distance(result[output].ravel()[-expected.size :], expected) < 1e-5


def test_an_image_of_any_size_needs_one_program(backend):
    path = model_path("blazeface_fp16.tflite")
    oracle = LiteRT(path.read_bytes(), "builtin")
    with programs_made() as programs:
        model = load_on(backend, path, input_shapes={"input": (1, None, None, 3)})
        for size in (64, 64), (96, 32), (16, 48):
            x = random((1, *size, 3), low=-1, high=1).data
            for actual, expected in zip(model.run(x).values(), oracle.run(x), strict=True):
                assert actual.shape == expected.shape
                assert relative_distance(actual, expected) < 1e-4
    assert programs == [{}]


def test_state_starts_again_when_the_batch_changes(backend):
    path = model_path("mnist_lstm_float.tflite")
    (name,) = load_on("CpuRef", path).inputs
    with programs_made() as programs:
        model = load_on(backend, path, input_shapes={name: (None, None, 28)})
        x = random((3, 10, 28), low=0, high=1).data
        x = np.concatenate([x, x, x[:, :8]], 1)
        first, second, _, again = (model.run(y).popitem()[1] for y in (x, x, x[:2], x))
    assert programs == [{}]
    assert not np.array_equal(first, second)
    np.testing.assert_array_equal(first, again)


class Images(Tape):
    """Steps from one [batch, height, width, 4] to another, as converters write open sizes."""

    def size(self, x, axis):
        chosen = options("StridedSlice", shrinkAxisMask=1)
        return self.STRIDED_SLICE(self.shape(x), [axis], [axis + 1], [1], chosen=chosen)

    def listed(self, *sizes):
        return self.PACK(*sizes, like=INTEGERS, chosen=options("Pack", valuesCount=len(sizes)))

    def activation(self, x):
        return self.TANH(x)

    def convolution(self, x):
        weights, bias = random((4, 3, 3, 4), low=-0.3, high=0.3), random((4,))
        chosen = window("Conv2D", SAME, (2, 1), (1, 1))
        return self.CONV_2D(x, weights.constant(), bias.constant(), chosen=chosen)

    def pooling(self, x):
        chosen = window("Pool2D", SAME, (1, 2), filterHeight=2, filterWidth=3)
        return self.AVERAGE_POOL_2D(x, chosen=chosen)

    def centred(self, x):
        return self.SUB(x, self.MEAN(x, [1, 2], chosen=options("Reducer", keepDims=True)))

    def upsampled(self, x):
        size = self.listed(self.MUL(self.size(x, 1), 2), self.ADD(self.size(x, 2), 1))
        return self.RESIZE_NEAREST_NEIGHBOR(x, size, chosen=options("ResizeNearestNeighbor"))

    def flattened(self, x):
        return self.RESHAPE(x, self.listed(self.size(x, 0), 1, -1, 4))

    def transposed(self, x):
        return self.TRANSPOSE(x, [0, 2, 1, 3])

    def joined(self, x):
        return self.CONCATENATION(x, self.NEG(x), chosen=options("Concatenation", axis=2))

    def padded_to_even(self, x):
        missing = self.FLOOR_MOD(self.size(x, 1), 2)
        return self.PAD(x, self.RESHAPE(self.listed(0, 0, 0, missing, 1, 0, 0, 0), [4, 2]))

    def thinned(self, x):
        chosen = options("StridedSlice", beginMask=5, endMask=7)
        return self.STRIDED_SLICE(x, [0, -3, 0], [0, 0, 0], [1, 1, 2], chosen=chosen)

    def halved(self, x):
        half = self.FLOOR_DIV(self.size(x, 2), 2)
        return self.SLICE(x, self.listed(0, 0, half, 0), [-1, -1, -1, -1])

    def numbered(self, x):
        positions = self.CAST(self.RANGE(0, self.size(x, 2), 1), like=computed())
        return self.ADD(x, self.RESHAPE(positions, [-1, 1]))

    def tiled(self, x):
        first = self.SLICE(x, [0, 0, 0, 0], [-1, 1, -1, -1])
        return self.MUL(x, self.TILE(first, self.listed(1, self.size(x, 1), 1, 1)))

    def dense(self, x):
        chosen = options("FullyConnected", keepNumDims=True)
        return self.FULLY_CONNECTED(x, random((4, 4)).constant(), None, chosen=chosen)

    def softmax(self, x):
        return self.SOFTMAX(x, chosen=options("Softmax", beta=1.0))


STEPS = [name for name in vars(Images) if name[0] != "_" and name not in ("size", "listed")]
# LiteRT refuses or misreads an empty image in the others.
TAKE_NOTHING = {"activation", "transposed", "joined", "numbered"}
lengths = st.sampled_from([1, 2, 3, 5, 7, 8, 13, 17, 31])
shapes = st.tuples(st.sampled_from([1, 2, 3, 5]), lengths, lengths, st.just(4))


@settings(max_examples=12)
@given(
    steps=st.lists(st.sampled_from(STEPS), min_size=2, max_size=6)
    | st.lists(st.sampled_from(sorted(TAKE_NOTHING)), min_size=1, max_size=3),
    sequence=st.lists(shapes, min_size=3, max_size=4),
)
def test_a_random_graph_over_a_sequence_of_shapes(backend, steps, sequence):
    tape = Images()
    x = fed(np.zeros((1, 1, 1, 4), np.float32), fields={"shapeSignature": [-1, -1, -1, 4]})
    for step in steps:
        x = getattr(tape, step)(x)
    data, _ = write_model(*tape.operators)
    sequence = [*sorted(sequence), (1, 1, 1, 4), *sequence[::-1]]
    if set(steps) <= TAKE_NOTHING:
        sequence[2:2] = (0, 3, 2, 4), (2, 0, 3, 4)
    with programs_made() as programs:
        model = load_on(backend, data)
        for shape in sequence:
            x = random(shape).data
            (actual,), (expected,) = model.run(x).values(), LiteRT(data).run(x)
            assert actual.shape == expected.shape
            np.testing.assert_allclose(
                actual, expected, atol=1e-4 * np.abs(expected).max(initial=1)
            )
    assert programs in ([{}], [{}, {}])
