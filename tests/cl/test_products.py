"""Every variant of the product kernels against CpuRef, whichever this device would choose."""

from dataclasses import replace

import numpy as np
import pytest

from armnn_cl.compiler.builder import PlanBuilder
from armnn_cl.compiler.products import choice, convolution, separable, tuner
from armnn_cl.compiler.products.dense import Direct, Staged
from armnn_cl.compiler.products.depthwise import Depthwise
from armnn_cl.compiler.products.winograd import Winograd
from armnn_cl.compiler.rules import EXPANSION
from armnn_cl.compiler.traits import traits_of
from armnn_cl.options import Options
from armnn_cl.runtime.device import DeviceClass, open_device
from armnn_core import Quantization, layers
from tests.cl.products import TYPES, Products, as_class, launches

SAME = layers.SAME
slow = pytest.mark.slow


@pytest.fixture
def device():
    return open_device()


@pytest.fixture
def traits(device):
    return traits_of(device, Options())


@pytest.fixture
def force(monkeypatch):
    """Make one variant the only choice for the layers of its kind."""

    def force(variant):
        kind = "depthwise_variants" if isinstance(variant, Depthwise) else "dense_variants"
        monkeypatch.setattr(convolution, kind, lambda problem, traits: [variant])
        monkeypatch.setattr(separable, "dense_variants", lambda problem, traits: [variant])

    return force


def convolutions(net):
    """Each way to load a window, with whole tiles and ragged ones."""
    return [
        net.convolution(net.variable((2, 9, 8, 3)), 10, (3, 3), strides=(2, 2), padding=SAME),
        net.convolution(net.variable((1, 6, 5, 32)), 12, (3, 3), padding=((2, 0), (1, 3))),
        net.convolution(net.variable((2, 9, 8, 16)), 132),
        net.convolution(net.variable((1, 5, 5, 168)), 7, strides=(2, 1)),
        net.convolution(net.variable((1, 7, 9, 24)), 18, (2, 3), 2, dilations=(3, 2), padding=SAME),
        net.product(layers.FullyConnected(), net.variable((1, 301)), (5, 301)),
    ]


def depthwise_convolutions(net):
    return [
        net.depthwise(net.variable((2, 7, 9, 8)), padding=SAME),
        net.depthwise(net.variable((1, 9, 8, 3)), (2, 5), 2, strides=(2, 3), padding=SAME),
        net.depthwise(net.variable((1, 9, 9, 5)), dilations=(2, 3), padding=((0, 1), (4, 0))),
    ]


@pytest.mark.parametrize("types", TYPES)
def test_default_variants(device, traits, types):
    net = Products(types)
    net.check(device, traits, *convolutions(net), *depthwise_convolutions(net))


@pytest.mark.parametrize("types", ["float32", "uint8"])
@pytest.mark.parametrize(
    "variant", [Direct(2, 1, 2, 4, slices=8), Staged((32, 32), (4, 4), splits=3)], ids=repr
)
def test_split_reductions(device, traits, force, variant, types):
    force(variant)
    net = Products(types)
    results = convolutions(net)
    # A reduction too short to split would need one more program.
    net.check(device, traits, results[1], *results[3:])


@pytest.mark.parametrize("options", [{}, {"winograd": False}])
def test_winograd_is_the_default_for_large_layers_unless_turned_off(device, options):
    traits = as_class(traits_of(device, Options(**options)), DeviceClass.DISCRETE)
    net = Products("float32")
    net.convolution(net.variable((32, 28, 28, 128)), 128, (3, 3), padding=SAME)
    problem = convolution.problem_of(PlanBuilder(device, traits, tune=False), net.layers[0])
    chosen = [isinstance(x, Winograd) for x in choice.dense_variants(problem, traits)]
    assert chosen[0] == any(chosen) == (not options)


def test_winograd_keeps_nan_and_infinity_in_their_windows(device, traits, force):
    force(Winograd(Staged((32, 32), (4, 4))))
    net = Products("float32")
    results = [
        net.convolution(net.variable((2, 9, 14, 8)), 12, (3, 3), padding=SAME),
        net.convolution(net.variable((1, 6, 5, 20)), 4, (3, 3), padding=((0, 0), (2, 1))),
    ]
    spoil = [((0, 4, 4, 1), np.inf), ((1, 0, 13, 7), np.nan)]
    net.check(device, traits, *results, spoil=spoil)


@slow
@pytest.mark.parametrize("types", TYPES)
@pytest.mark.parametrize("rank", range(len(choice.TILE_RATES)))
def test_each_tile_shape(device, traits, force, rank, types):
    """Where a shape does not fit, as on a device without tensor cores, a direct one stands in."""
    shape = list(choice.TILE_RATES)[rank]
    net = Products(types)
    results = convolutions(net)
    problem = convolution.problem_of(PlanBuilder(device, traits), net.layers[0])
    if not shape.fits(problem, traits):
        force(Direct(4, 1 + rank % 2, 4, 2, slices=2 ** (rank % 3), vectors_in_flight=2))
    else:
        force(replace(shape, splits=2))
    net.check(device, traits, *results)


@slow
@pytest.mark.parametrize("types", ["float32", "int8"])
@pytest.mark.parametrize("variant", [*choice.DEPTHWISE_SHAPES, *choice.LONG_ROWS], ids=repr)
def test_each_depthwise_shape(device, traits, force, variant, types):
    force(variant)
    net = Products(types)
    net.check(device, as_class(traits, DeviceClass.MOBILE), *depthwise_convolutions(net))


@slow
@pytest.mark.parametrize("types", TYPES)
@pytest.mark.parametrize("device_class", [DeviceClass.MOBILE, DeviceClass.DISCRETE])
def test_what_a_small_gpu_would_run(device, device_class, types):
    capped = traits_of(device, Options(max_work_group_size=64, max_local_memory=16384))
    net = Products(types)
    large = net.convolution(net.variable((1, 20, 20, 16)), 40, (3, 3), padding=SAME)
    traits = replace(as_class(capped, device_class), compute_units=4)
    plan = net.check(device, traits, large, *convolutions(net), *depthwise_convolutions(net))
    assert all(np.prod(launch.group or 1) <= 64 for launch in launches(plan))


@pytest.mark.parametrize(
    "types", ["float32", "uint8", *(pytest.param(x, marks=slow) for x in ("float16", "int8"))]
)
def test_depthwise_and_pointwise_share_a_launch(device, traits, types):
    net = Products(types)
    x = net.depthwise(net.variable((2, 9, 7, 72)), strides=(2, 1), padding=SAME)
    y = net.convolution(net.add(layers.Activation("relu6"), x), 22)
    plan = net.check(device, as_class(traits, DeviceClass.DISCRETE), y)
    assert len(launches(plan)) == 1
    assert plan.steps[0].positions == tuple(range(len(net.layers)))


def test_a_depthwise_output_that_is_needed_elsewhere_is_written(device, traits):
    net = Products("float32")
    x = net.depthwise(net.variable((1, 5, 5, 8)))
    plan = net.check(device, as_class(traits, DeviceClass.DISCRETE), x, net.convolution(x, 4))
    assert len(launches(plan)) == 2


@pytest.mark.parametrize("types", ["float32", "int8"])
def test_chains_join_the_product(device, traits, types):
    net = Products(types)
    results = []
    for channels in 8, 7:
        x = net.variable((2, 3, 3, channels))
        y = net.add(layers.Activation("relu"), net.convolution(x, channels))
        y = net.add(layers.Addition(), y, x, quantization=net.quantization(2))
        y = net.add(layers.Multiplication(), y, net.variable((channels,)))
        y = net.add(layers.Subtraction(), net.variable((1, 1)), y)
        results.append(net.add(layers.Activation("hard_swish"), y))
    assert len(launches(net.check(device, traits, *results))) == 2


def test_a_clamp_does_not_hide_the_sums_from_later_layers(device, traits):
    net = Products("float32")
    y = net.convolution(net.variable((1, 3, 3, 4)), 4)
    net.check(
        device, traits, net.add(layers.Subtraction(), net.add(layers.Activation("relu"), y), y)
    )


@pytest.mark.parametrize("types", ["float32", "uint8", pytest.param("int16x8", marks=slow)])
def test_products_of_variables(device, traits, types):
    net = Products(types)

    def multiply(left, right, transpose_b=False):
        operands = net.variable(left), net.variable(right)
        descriptor = layers.BatchMatMul(transpose_b=transpose_b)
        return net.add(descriptor, *operands, quantization=net.quantization(4))

    results = [
        multiply((2, 1, 5, 7), (3, 7, 6)),
        multiply((2, 9, 8), (8, 12)),
        multiply((5, 7), (2, 6, 7), transpose_b=True),
        multiply((2, 4, 12), (2, 8, 12), transpose_b=True),
    ]
    net.check(device, traits, *results)


def test_raw_sums(device, traits):
    net = Products("uint8")
    weights = net.constant(net.values((6, 37), "int8"), quantization=Quantization(1, 5))
    y = net.add(layers.FullyConnected(), net.variable((3, 37)), weights, dtype="int32")
    net.check(device, traits, y)


def test_a_constant_matrix_that_is_not_transposed(device, traits):
    net = Products("int8")
    right = net.constant(net.values((37, 6), "int8"), quantization=Quantization(0.002))
    net.check(device, traits, net.add(layers.BatchMatMul(), net.variable((2, 3, 37)), right))


def test_a_bias_near_the_end_of_int32(device, traits):
    net = Products("int8")
    weights = net.constant(net.values((4, 16), "int8"), quantization=Quantization(1e-7))
    bias = np.array([2**31 - 10**6, 10**6 - 2**31, 2**29, 0], np.int32)
    x = net.variable((5, 16))
    y = net.add(layers.FullyConnected(), x, weights, bias, quantization=Quantization(0.03))
    net.check(device, traits, y)


def test_convolutions_that_are_declined():
    net = Products("float32")
    x, ones = net.variable((1, 4, 4, 2)), np.ones((2, 1, 1, 2), np.float32)
    net.add(layers.Convolution2d(), x, net.variable(ones.shape))
    net.add(layers.Convolution2d(strides=(1, 2**30)), x, ones)
    many = np.broadcast_to(np.float32(1), (2**25, 1, 1, 1))
    net.add(layers.Convolution2d(groups=2**25), net.variable((1, 1, 1, 2**25)), many)
    reasons = "constants", "pixels apart", "cannot address weights"
    assert all(
        reason in EXPANSION.refusal(layer)
        for layer, reason in zip(net.layers, reasons, strict=True)
    )


def test_the_tuner_times_a_layer_once(device, traits, monkeypatch, tmp_path):
    monkeypatch.setenv("ARMNN_CACHE_DIR", str(tmp_path))
    variants = [Direct(4, 2, 8, 8), Direct(4, 2, 16, 4), Direct(4, 2, 64, 1)]
    monkeypatch.setattr(convolution, "dense_variants", lambda problem, traits: variants)
    measure, measured = tuner.nanoseconds, []

    def favour_the_second(plan, trials):
        measured.append(measure(plan, trials))
        return [2, 1, 3]

    monkeypatch.setattr(tuner, "nanoseconds", favour_the_second)
    net = Products("float32")
    y = net.convolution(net.variable((1, 9, 9, 8)), 20)

    def chosen_row_items():
        return launches(net.check(device, traits, y, tune=True))[0].values["row_items"]

    assert [chosen_row_items(), chosen_row_items()] == [16, 16]
    assert len(measured) == 1
    assert min(measured[0]) > 0
    (entry,) = (tmp_path / "gpuacc" / "tuning").iterdir()
    entry.write_bytes(b"damaged")
    assert chosen_row_items() == 16
    assert len(measured) == 2
