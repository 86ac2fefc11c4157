"""Products and gathers of packed weights, against the same arithmetic in NumPy's float64."""

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import armnn_core as armnn
from armnn_core import layers
from armnn_core.backend import as_weight_bytes, weight_bytes
from armnn_neon.lowering import rules
from armnn_neon.lowering.panels import narrowest_dtype
from armnn_neon.simd.conversions import converts_float16
from armnn_tools.conformance import disagreement
from tests.neon.guards import guard_pages
from tests.support.backends import load_on
from tests.support.open_sizes import load_open, programs_made

# The bits and the dtype of the weights, the block size, the dtype of the scales, and whether there
# is a zero point for each block.
FORMATS = {
    "4 bits": (4, "uint8", 32, "float32", False),
    "long blocks": (4, "uint8", 128, "float16", True),
    "odd blocks": (4, "uint8", 22, "bfloat16", False),
    "signed": (8, "int8", 125, "float32", False),
    "unsigned": (8, "uint8", 32, "float32", True),
}


class Weights:
    def __init__(self, form, columns, depth, fill=None):
        self.bits, dtype, block, scale_dtype, has_zero_points = FORMATS[form]
        random, shape = np.random.default_rng(columns), (columns, -(-depth // block))
        least = np.iinfo(dtype).min
        values = least + random.integers(0, 2**self.bits, (*shape, block))
        values = values if fill is None else np.full_like(values, least + fill % 2**self.bits)
        zeros = least + (random.integers(0, 2**self.bits, shape) if has_zero_points else 7)
        zeros, scales = np.broadcast_to(zeros, shape), random.uniform(-1, 1, shape)
        if fill is not None:  # So that sums in float32 are exact too.
            scales = np.full(shape, 0.5)
        if scale_dtype == "bfloat16":
            scales, scale_dtype = np.round(scales * 64) / 64, "float32"
        scales = scales.astype(scale_dtype)
        real = (values - zeros[..., None]) * scales[..., None].astype(np.float64)
        self.real = real.reshape(columns, -1)[:, :depth]
        packed = values if self.bits == 8 else values[..., ::2] | values[..., 1::2] << 4
        self.arrays = packed.astype(dtype), scales, zeros.astype(dtype)

    def multiply(self, network, x, may_round=True):
        layer = layers.BlockFullyConnected(self.bits, may_round=may_round)
        return network.add(layer, x, *map(network.constant, self.arrays))

    def assert_product(self, x, found):
        assert (np.abs(found - x @ self.real.T) <= 1e-6 * np.abs(x) @ np.abs(self.real).T).all()


def on_levels(rows, depth):
    """Rows that rounding leaves as they are, as nearly every other value is 127 levels."""
    random = np.random.default_rng(rows)
    levels = random.integers(-127, 128, (rows, depth))
    for position in slice(0, None, 2), slice(124, None, 125), -1:
        levels[:, position] = random.choice([-127, 127], levels[:, position].shape)
    return (levels * 2.0 ** random.integers(-9, 9, (rows, 1))).astype(np.float32)


def load_product(weights, may_round=True):
    info = armnn.TensorInfo((None, weights.real.shape[1]))
    return load_open("CpuAcc", lambda network, x: weights.multiply(network, x, may_round), info)


@pytest.mark.parametrize("may_round", [False, True])
@pytest.mark.parametrize("form", FORMATS)
@settings(max_examples=5, deadline=None)
@given(columns=st.integers(32, 100), depth=st.integers(1, 400))
@example(columns=64, depth=256)
def test_any_number_of_rows(form, may_round, columns, depth):
    weights = Weights(form, columns, depth)
    with guard_pages(), programs_made() as programs, load_product(weights, may_round) as model:
        for rows in 1, 2, 0, 7, 16, 17, 193, 203:
            x = on_levels(rows, depth)
            weights.assert_product(x, model.run(x)["output0"])
    assert programs == [{}]


@pytest.mark.parametrize("may_round", [False, True])
def test_each_of_a_few_rows_gets_the_bits_that_it_gets_alone(may_round):
    x = np.random.default_rng(0).standard_normal((15, 256), np.float32)
    with load_product(Weights("4 bits", 200, 256), may_round) as model:
        alone = np.concatenate([model.run(row[None])["output0"] for row in x])
        np.testing.assert_array_equal(model.run(x)["output0"], alone)


@pytest.mark.parametrize("form", ["4 bits", "signed"])
def test_the_greatest_sums_do_not_saturate(form):
    weights = Weights(form, 32, 256, fill=-1)
    with load_product(weights) as model:
        for x in np.full((1, 256), 127, np.float32), np.full((9, 256), -127, np.float32):
            np.testing.assert_array_equal(model.run(x)["output0"], x @ weights.real.T)


@pytest.mark.parametrize("value", [0, 1e-44, 1e30, np.inf, np.nan])
def test_an_extreme_row_stays_in_its_row(value):
    weights, x = Weights("4 bits", 32, 64), on_levels(9, 64)
    x[4] = 0
    x[4, 5] = value
    with load_product(weights) as model:
        found = model.run(x)["output0"]
    weights.assert_product(np.delete(x, 4, 0), np.delete(found, 4, 0))
    if np.isfinite(value):
        np.testing.assert_allclose(found[4], value * weights.real[:, 5], 1e-6, 1e-35)
    else:
        assert not np.isfinite(found[4]).any()


def test_a_gated_block_is_a_step_for_each_product():
    gate, up, down = (Weights("4 bits", *shape) for shape in [(96, 64), (96, 64), (64, 96)])
    network, x = armnn.Network(), on_levels(5, 64) / 1000
    given = network.input("x", x.shape)
    opened, raised = gate.multiply(network, given), up.multiply(network, given)
    swish = network.add(
        layers.Multiplication(), opened, network.add(layers.Activation("sigmoid"), opened)
    )
    hidden = network.add(layers.Multiplication(), swish, raised)
    network.output(
        "y", network.add(layers.Addition(), down.multiply(network, hidden, False), given)
    )
    with load_on("CpuAcc", network) as model, load_on("CpuRef", network) as reference:
        found, expected = model.run(x)["y"], reference.run(x)["y"]
        assert len(model.profile(x).events) == 3
    assert (np.abs(found - expected) <= 1e-4 * np.abs(expected).max(1, keepdims=True)).all()


@pytest.mark.parametrize("form", FORMATS)
@pytest.mark.parametrize("columns", [3, 1100])
def test_a_gather_reads_every_row_and_the_constants_can_be_restored(form, columns):
    weights, network = Weights(form, columns, 300), armnn.Network()
    constants = [network.constant(x.copy()) for x in weights.arrays]
    indices = network.input("indices", (2 * columns,), "int32")
    network.output("y", network.add(layers.BlockGather(weights.bits, 300), *constants, indices))
    with guard_pages(), load_on("CpuAcc", network) as model:
        found = model.run(np.arange(-columns, columns, dtype=np.int32))["y"]
    np.testing.assert_array_equal(found, np.tile(weights.real, (2, 1)).astype(np.float32))
    for tensor, original in zip(constants, weights.arrays):
        assert tensor.data.tobytes() == original.tobytes()


def test_the_kit_allows_what_rounding_can_change_and_no_more():
    weights, network, x = Weights("4 bits", 8, 64), armnn.Network(), on_levels(2, 64)
    weights.multiply(network, network.input("x", x.shape))
    layer = network.layers[-1]
    exact = (x @ weights.real.T).astype(np.float32)
    bound = np.abs(x).max(1, keepdims=True) / 254 * np.abs(weights.real).sum(1)
    within, beyond = ((exact + share * bound).astype(np.float32) for share in (0.99, 1.5))
    assert not disagreement(layer, [within], [exact], inputs=[x, *weights.arrays])
    assert disagreement(layer, [beyond], [exact], inputs=[x, *weights.arrays])


def float_weights(columns, depth, exact_in):
    values = np.random.default_rng(0).standard_normal((columns, depth), np.float32)
    if exact_in == "bfloat16":
        return (values.view(np.uint32) & 0xFFFF0000).view(np.float32)
    return values.astype(exact_in).astype(np.float32)


@pytest.fixture
def constant_bytes(monkeypatch):
    """A list of the sizes of the large constants in the schedules that CpuAcc makes."""
    found, lower = [], rules.lower

    def recording(*arguments):
        schedule = lower(*arguments)
        found.extend(x.nbytes for x in schedule.constants if x.nbytes > 4096)
        return schedule

    monkeypatch.setattr(rules, "lower", recording)
    return found


@pytest.mark.parametrize(
    ("dtype", "exact_in"),
    [("float32", "bfloat16"), ("float32", "float16"), ("float16",) * 2, ("float32",) * 2],
)
@pytest.mark.parametrize("depth", [256, 301])
def test_a_table_shared_with_a_product_is_held_once_in_its_fewest_bits(
    dtype, exact_in, depth, constant_bytes
):
    values, table = float_weights(333, depth, exact_in).astype(dtype), []

    def draw(network, indices):
        table.append(network.constant(np.asfortranarray(values)))
        rows = network.add(layers.Gather(), table[0], indices)
        return rows, network.add(layers.FullyConnected(), rows, table[0], values[:, 0].copy())

    with guard_pages(), load_open("CpuAcc", draw, armnn.TensorInfo((None,), "int64")) as model:
        for indices in np.array([332]), np.arange(-333, 0), np.array([5, 320, 0]):
            rows, sums = model.run(indices).values()
            np.testing.assert_array_equal(rows, values[indices])
            expected = rows.astype(np.float64) @ values.T + values[:, 0]
            np.testing.assert_allclose(sums, expected, 4 * np.finfo(dtype).eps, 2e-4)
        with pytest.raises(armnn.InvalidArgumentException, match="333 is out of range"):
            model.run(np.array([333]))
        assert table[0].data.tobytes() == values.tobytes()
    if converts_float16() or exact_in != "float16":
        assert sum(constant_bytes) < 1.1 * values.size * (4 if exact_in == "float32" else 2)


@given(st.integers(-30, 20), st.integers(-(2**12), 2**12))
@example(5, 2047)  # The greatest float16.
@example(6, 1025)
@example(-24, 257)
@example(-25, 257)
def test_float16_is_chosen_just_where_a_cast_is_exact(exponent, multiple):
    values = np.full((300, 300), 257, np.float32)  # No bfloat16 has nine bits.
    values[-1, -1] = multiple * 2.0**exponent
    with np.errstate(over="ignore"):
        is_exact = (values.astype(np.float16) == values).all()
    assert narrowest_dtype(values) == ("float16" if is_exact and converts_float16() else "float32")


@pytest.mark.parametrize(
    ("rows", "spoilt", "itemsize"), [(1, False, 2), (1, True, 4), (64, False, 4)]
)
def test_weights_take_16_bits_only_if_all_fit_and_rows_are_few(
    rows, spoilt, itemsize, constant_bytes
):
    weights, network = float_weights(256, 256, "bfloat16"), armnn.Network()
    weights[-1, -1] += spoilt * 1e-5
    x = np.eye(256, dtype=np.float32)[-rows:]
    network.output("y", network.add(layers.FullyConnected(), network.input("x", x.shape), weights))
    with load_on("CpuAcc", network) as model:
        np.testing.assert_array_equal(model.run(x)["y"], weights.T[-rows:])
    assert round(sum(constant_bytes) / weights.size) == itemsize


@pytest.mark.parametrize(("dtype", "zero_point"), [("int8", 0), ("uint8", 131)])
def test_an_integer_table_shared_with_a_product_is_held_once(dtype, zero_point, constant_bytes):
    values = np.random.default_rng(0).integers(0, 256, (333, 301)).astype(dtype)
    network, indices = armnn.Network(), np.arange(-333, 0)
    table = network.constant(values, quantization=armnn.Quantization(0.01, zero_point))
    rows = network.add(layers.Gather(), table, network.input("indices", indices.shape, "int64"))
    network.output("rows", rows)
    scaled = {"quantization": armnn.Quantization(1, zero_point)}
    network.output("sums", network.add(layers.FullyConnected(), rows, table, **scaled))
    with load_on("CpuAcc", network) as model, load_on("CpuRef", network) as reference:
        np.testing.assert_equal(model.run(indices), reference.run(indices))
    assert len([size for size in constant_bytes if size >= values.size]) == 1


def test_weights_that_share_a_slab_outlive_each_other():
    arrays = [weight_bytes(100_000 + size)[1:] for size in range(3)]
    for number, array in enumerate(arrays):
        assert not array.any()
        array[:] = number + 1
    del arrays[1], array
    assert [set(x) for x in arrays] == [{1}, {3}]


@pytest.mark.parametrize("side", [8, 200, 1100])
def test_a_constant_is_copied_unless_it_fills_weight_bytes_in_order(side):
    values = weight_bytes(4 * side * side).view(np.int32).reshape(side, side)
    values.flat = np.arange(values.size)
    for array in values, values.T, values[:-1], values[1:], values.copy():
        memory = as_weight_bytes(array)
        assert memory.tobytes() == array.tobytes()
        assert np.shares_memory(memory, array) == (array is values)
        assert memory.ctypes.data % 64 == 0
