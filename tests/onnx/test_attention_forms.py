"""Random combinations of the attention operators' attributes and inputs, against ONNX Runtime."""

import numpy as np
import onnx
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import armnn_core as armnn
from tests.support.backends import load_on
from tests.support.onnx_models import (
    Fixed,
    assert_agrees,
    declared,
    model_of,
    node,
    one_node,
    onnx_runtime,
    random,
    run_on,
)

GQA = "com.microsoft.GroupQueryAttention"
TABLES = [Fixed(f(random(32, 8))) for f in (np.cos, np.sin)]


def some(**choices):
    """Attributes, each of which may be left out."""
    optional = {name: st.sampled_from(values) for name, values in choices.items()}
    return st.fixed_dictionaries({}, optional=optional)


def grouped(count, ends, capacity, *more, shared=False, bits=0, total=None, **attributes):
    """A model with `count` queries, after which the sequences are `ends` long."""
    batch, dtype = len(ends), {0: "f4", 4: "u1", 8: "i1"}[bits]
    operands = [
        random(batch, count, 64),
        *(random(batch, 0 if shared else count, 32, seed=seed) for seed in (1, 2)),
        *(random(batch, 2, capacity, 8 if bits == 4 else 16, seed=x, dtype=dtype) for x in (1, 2)),
        np.array(ends, np.int32) - 1,
        np.int32(total or max(ends)),
        *more,
    ]
    attributes |= {"num_heads": 4, "kv_num_heads": 2}
    return one_node(GQA, *operands, outputs="y,keys,values", **attributes)


def assert_defined_rows_agree(backend, model, feeds):
    ours, theirs = run_on(backend, model, feeds), onnx_runtime(model)(feeds)
    assert [(x.shape, x.dtype) for x in ours] == [(x.shape, x.dtype) for x in theirs]
    for sequence, last in enumerate(feeds["x5"]):
        rows = np.s_[sequence, ..., : last + 1, :]
        for actual, expected in zip(ours, theirs):
            np.testing.assert_allclose(actual[rows], expected[rows], rtol=1e-4, atol=1e-4)


STEPS = [(5, [5, 5], 0), (5, [3, 5], 8), (1, [4, 7], 6), (1, [3, 8], 12), (3, [9], 6), (1, [1], 0)]


@given(
    step=st.sampled_from(STEPS),
    given=st.sets(st.sampled_from(["positions", "bias", "sinks", "shared"])),
    bits=st.sampled_from([0, 0, 4, 8]),
    per_channel=st.booleans(),
    attributes=some(
        do_rotary=[0, 1],
        rotary_interleaved=[0, 1],
        local_window_size=[-1, 1, 3],
        softcap=[0.0, 1.5],
        scale=[0.0, 0.1],
        smooth_softmax=[-1, 0, 1],
        causal=[0, 1],
        qk_output=[0],
    ),
)
def test_group_query_attention(step, given, bits, per_channel, attributes):
    count, ends, capacity = step
    assume(attributes.get("causal", 1) or attributes.get("local_window_size", -1) < 0)
    scales = [
        Fixed(abs(random(*[1, 2, 1, 16] if per_channel else [1], seed=x)) / 50 + 0.02)
        for x in (1, 2)
    ]
    if bits:
        kinds = ["PER_CHANNEL" if per_channel else "PER_TENSOR"] * 2
        attributes |= dict(zip(("k_quant_type", "v_quant_type"), kinds), kv_cache_bit_width=bits)
    more = [
        *(TABLES if attributes.get("do_rotary") else [None] * 2),
        random(len(ends), count, dtype=np.int64) % 20 if "positions" in given else None,
        random(len(ends), 1, count, max(ends)) if "bias" in given else None,
        Fixed(random(4)) if "sinks" in given else None,
        *(scales if bits else ()),
    ]
    shared = "shared" in given
    capacity = max(capacity, *ends) if shared else capacity
    model = grouped(count, ends, capacity, *more, shared=shared, bits=bits, **attributes)
    assert_defined_rows_agree("CpuRef", *model)


@pytest.mark.parametrize("step", [(1, [4, 7], 7), (3, [9], 12), (5, [5], 5)])
def test_no_new_keys_attend_to_all_of_another_layer_s_cache(backend, step):
    assert_defined_rows_agree(backend, *grouped(*step, *TABLES, shared=True, do_rotary=1))


@pytest.mark.parametrize("bits", [4, 8])
def test_a_quantized_cache(backend, bits):
    kinds = {"k_quant_type": "PER_TENSOR", "v_quant_type": "PER_TENSOR", "kv_cache_bit_width": bits}
    scales = [Fixed(np.float32([2.0 ** (1 - bits)]))] * 2
    model = grouped(1, [4, 7], 6, *[None] * 5, *scales, bits=bits, **kinds)
    assert_defined_rows_agree(backend, *model)


@pytest.mark.parametrize(
    "step", [(1, [3], 4), (1, [9, 3], 6), (9, [9], 4), (3, [14], 6), (7, [20], 5), (3, [5], 6)]
)
@pytest.mark.parametrize("form", ["rotary", "bias", "sinks"])
def test_a_sliding_cache(step, form):
    (count, ends, capacity), sliding = step, {"local_window_size": 4, "sliding_window_cache": 1}
    more = {
        "rotary": TABLES,
        "bias": [None] * 3 + [random(1, 4, count, max(ends))],
        "sinks": [None] * 4 + [Fixed(random(4))],
    }
    model, feeds = grouped(*step, *more[form], do_rotary=int(form == "rotary"), **sliding)
    (y, *ours), (expected, *theirs) = run_on("CpuRef", model, feeds), onnx_runtime(model)(feeds)
    np.testing.assert_allclose(y, expected, rtol=1e-4, atol=1e-4)
    for sequence, end in enumerate(ends):
        held = min(end, capacity - (capacity - end) % (capacity - 3))
        for a, b in zip(ours, theirs):
            assert a.shape == b.shape
            np.testing.assert_allclose(a[sequence, :, :held], b[sequence, :, :held], atol=1e-5)


def test_a_first_prompt_counts_from_the_first_of_its_position_ids(backend):
    positions = np.array([[3, 9, 1], [7, 0, 2]])
    assert_defined_rows_agree(backend, *grouped(3, [3, 3], 0, *TABLES, positions, do_rotary=1))


@pytest.mark.parametrize(("ends", "total"), [([7], 7), ([2, 7], 7), ([7], 6), ([-1], 6)])
def test_a_length_that_the_cache_does_not_hold_is_an_error(backend, ends, total):
    model, feeds = grouped(1, ends, 5, total=total)
    with pytest.raises(armnn.InvalidArgumentException, match="positions that the cache lacks"):
        run_on(backend, model, feeds)


@given(
    counts=st.sampled_from([(1, 5), (2, 5), (3, 3), (4, 2), (1, 1)]),
    past=st.sampled_from([0, 3]),
    mask=st.sampled_from([None, "ends", "keys", "all"]),
    given=st.sets(st.sampled_from(["bias", "attention bias", "projected", "scores"])),
    attributes=some(unidirectional=[0, 1], scale=[0.0, 0.3], mask_filter_value=[-2.0]),
)
def test_multi_head_attention(counts, past, mask, given, attributes):
    (count, new), is_projected = counts, "projected" in given and not past
    shape, length = (2, 2, new, 4) if is_projected else (2, new, 8), past + new
    masks = {
        "ends": np.array([length, 1], np.int32),
        "keys": (random(2, length) > 0) | (np.arange(length) == 0),
        "all": (random(2, count, length) > 0) | (np.arange(length) == 0),
    }
    operands = [
        random(2, count, 8),
        *(random(*shape, seed=seed) for seed in (1, 2)),
        Fixed(random(24)) if "bias" in given else None,
        mask and masks[mask].astype(np.int32),
        random(2, 1, count, length) if "attention bias" in given else None,
        *(random(2, 2, past, 4, seed=seed) for seed in (1, 2) if past),
    ]
    outputs = ("y,," if is_projected else "y,keys,values") + ",scores" * ("scores" in given)
    operator = "com.microsoft.MultiHeadAttention"
    model, feeds = one_node(
        operator, *operands, outputs=outputs.rstrip(","), num_heads=2, **attributes
    )
    model = onnx.load_from_string(model)
    model.graph.output[-1].type.tensor_type.elem_type = onnx.TensorProto.FLOAT
    assert_agrees("CpuRef", model, feeds)


def test_one_unidirectional_query_sees_all_keys_also_with_open_sizes(backend):
    nodes = [node("com.microsoft.MultiHeadAttention", "q,k,k", "y", num_heads=2, unidirectional=1)]
    model = model_of(nodes, [declared("q", [1, "S", 8]), declared("k", [1, "T", 8])])
    with load_on(backend, model.SerializeToString()) as loaded:
        for count in 5, 1, 2:
            feeds = {"q": random(1, count, 8), "k": random(1, 5, 8, seed=1)}
            (expected,) = onnx_runtime(model)(feeds)
            np.testing.assert_allclose(loaded.run(feeds)["y"], expected, rtol=1e-4, atol=2e-5)


@pytest.mark.parametrize("shape", [(2, 3, 32), (2, 2, 3, 16)])
@pytest.mark.parametrize("interleaved", [0, 1])
def test_rotary_tables_may_be_wider_than_what_turns(backend, shape, interleaved):
    attributes = {"num_heads": 2, "rotary_embedding_dim": 8, "interleaved": interleaved}
    operands = random(*shape), np.array([[0, 1, 2], [7, 5, 31]]), *TABLES
    model = one_node("com.microsoft.RotaryEmbedding", *operands, scale=2.0, **attributes)
    assert_agrees(backend, *model)


@given(
    counts=st.sampled_from([(1, 5), (2, 5), (3, 3)]),
    cache=st.sampled_from([None, "past", "lengths"]),
    mask=st.sampled_from([None, "f4", "?"]),
    outputs=st.sampled_from(["y", "y,,,scores"]),
    attributes=some(
        is_causal=[0, 1], scale=[0.3], softcap=[0.0, 2.0], qk_matmul_output_mode=[0, 1, 2, 3]
    ),
)
def test_the_standard_s_attention(counts, cache, mask, outputs, attributes):
    """Four heads share two, which some versions of `onnx` pair wrongly in their own definition."""
    (count, new), past = counts, 3 * (cache == "past")
    assume(not past or count == new)  # ONNX Runtime departs from the standard there.
    added = random(count, past + new)
    operands = [
        random(2, 4, count, 8),
        *(random(2, 2, new, 8, seed=seed) for seed in (1, 2)),
        mask and (added if mask == "f4" else added > -0.5),
        *(random(2, 2, past, 8, seed=seed) if past else None for seed in (1, 2)),
        np.array([new, count]) if cache == "lengths" else None,
    ]
    outputs = "y,keys,values" + outputs[3:] if past else outputs
    model, feeds = one_node("Attention", *operands, outputs=outputs, opset=24, **attributes)
    for pair in zip(run_on("CpuRef", model, feeds), onnx_runtime(model)(feeds), strict=True):
        # It gives a hidden score the lowest float, and the standard minus infinity.
        np.testing.assert_allclose(*(x.clip(-1e30) for x in pair), rtol=1e-4, atol=2e-5)


def test_attention_as_pytorch_writes_it_is_one_layer_at_any_length():
    defaults = {"qk_matmul_output_mode": 0, "softcap": 0.0, "softmax_precision": 1}
    nodes = [node("Attention", "x,x,x", "y,keys,values,scores", is_causal=1, **defaults)]
    model = model_of(nodes, [declared("x", [1, 32, 12_000, 8])], opset=23)
    layers = armnn.parse(model.SerializeToString()).layers
    assert {layer.type for layer in layers} == {"Attention", "Permute"}
