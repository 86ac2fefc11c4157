"""The fused attention operators, against ONNX Runtime."""

import numpy as np
import pytest

import armnn_core as armnn
from tests.support.onnx_models import Fixed, assert_agrees, one_node, onnx_runtime, random, run_on

ANGLES = random(32, 8)
# The new positions, each sequence's length with them, and the capacity of the past.
STEPS = {
    "prompt": (5, [5, 5], 0),
    "padded prompt": (5, [3, 5], 0),
    "token": (1, [7, 7], 6),
    "token after padding": (1, [4, 7], 6),
    "later prompt": (3, [9], 6),
    "prompt in a shared cache": (5, [5, 2], 12),
    "token in a shared cache": (1, [3, 8], 12),
}
FEATURES = {
    "plain": {},
    "packed": {"scale": 0.4},
    "rotary": {"do_rotary": 1},
    "interleaved": {"do_rotary": 1, "rotary_interleaved": 1},
    "window": {"local_window_size": 2},
    "softcap": {"softcap": 1.5},
    "smooth": {"smooth_softmax": 1},
    "bias": {"local_window_size": 3},
    "sinks": {},
}


@pytest.mark.parametrize("feature", FEATURES)
@pytest.mark.parametrize("step", STEPS)
def test_group_query_attention(step, feature):
    (count, ends, capacity), attributes = STEPS[step], FEATURES[feature]
    batch = len(ends)
    new = [random(batch, count, 16 * heads, seed=i) for i, heads in enumerate((4, 2, 2))]
    operands = [
        *([np.concatenate(new, 2), None, None] if feature == "packed" else new),
        *(random(batch, 2, capacity, 16, seed=i) if capacity else None for i in range(2)),
        np.array(ends, np.int32) - 1,
        np.int32(max(ends)),
        *(Fixed(f(ANGLES)) if "do_rotary" in attributes else None for f in (np.cos, np.sin)),
        None,
        random(batch, 1, count, max(ends)) if feature == "bias" else None,
        Fixed(random(4)) if feature == "sinks" else None,
    ]
    model, feeds = one_node(
        "com.microsoft.GroupQueryAttention",
        *operands,
        outputs="y,keys,values",
        num_heads=4,
        kv_num_heads=2,
        **attributes,
    )
    ours, theirs = run_on("CpuRef", model, feeds), onnx_runtime(model)(feeds)
    assert [x.shape for x in ours] == [x.shape for x in theirs]
    for sequence, end in enumerate(ends):
        for actual, expected in zip(ours, theirs):
            defined = np.s_[sequence, ..., :end, :]
            np.testing.assert_allclose(actual[defined], expected[defined], rtol=1e-4, atol=2e-5)


def agrees(operator, *arguments, **attributes):
    assert_agrees("CpuRef", *one_node(f"com.microsoft.{operator}", *arguments, **attributes))


def padding_masks(length):
    ends = np.array([length, 2], np.int32)
    visible = (np.arange(length) < ends[:, None]).astype(np.int32)
    return {
        "none": None,
        "ends": ends,
        "keys": visible,
        "all": random(2, 3, length, dtype="i4") & 1,
    }


@pytest.mark.parametrize("causal", [0, 1])
@pytest.mark.parametrize("past", [0, 4])
@pytest.mark.parametrize("mask", padding_masks(1))
def test_multi_head_attention(mask, past, causal):
    new = [random(2, 3, 8, seed=seed) for seed in range(3)]
    cache = [random(2, 2, past, 4, seed=seed) if past else None for seed in range(2)]
    masks = padding_masks(3 + past)[mask], random(1, 2, 3, 3 + past)
    if mask == "all":  # With a whole row at -10000, the scores keep few digits.
        masks[0][..., 0] = 1
    operands = *new, Fixed(random(24)), *masks, *cache
    outputs = "y,keys,values" if past else "y"
    agrees("MultiHeadAttention", *operands, outputs=outputs, num_heads=2, unidirectional=causal)


def test_multi_head_attention_with_projected_keys():
    pair = random(2, 2, 5, 4), random(2, 2, 5, 4, seed=1)
    agrees("MultiHeadAttention", random(2, 3, 8), *pair, Fixed(random(24)), num_heads=2, scale=0.3)


@pytest.mark.parametrize("past", [0, 4])
@pytest.mark.parametrize("mask", ["none", "ends", "keys", "starts"])
def test_attention_with_its_projection(mask, past):
    masks = padding_masks(3 + past) | {"starts": np.array([3, 2, 0, 0 if past else 1], np.int32)}
    operands = random(2, 3, 6), Fixed(random(6, 24)), Fixed(random(24)), masks[mask]
    if past:
        cache = random(2, 2, 2, past, 4)
        agrees("Attention", *operands, cache, outputs="y,present", num_heads=2, unidirectional=1)
    else:
        agrees("Attention", *operands, num_heads=2, qkv_hidden_sizes=[6, 6, 12])


def test_quantized_attention():
    weights = Fixed(random(6, 24, dtype=np.int8) // 2), Fixed(random(24))
    scales = np.float32(0.01), Fixed(np.float32(0.02))
    others = padding_masks(3)["ends"], np.uint8(120), Fixed(np.int8(0))
    agrees("QAttention", random(2, 3, 6, dtype=np.uint8), *weights, *scales, *others, num_heads=2)


@pytest.mark.parametrize("interleaved", [0, 1])
@pytest.mark.parametrize("positions", [[4], [[0, 1, 2], [7, 5, 6]]])
@pytest.mark.parametrize(
    ("shape", "attributes"),
    [
        ((2, 3, 32), {}),
        ((2, 2, 3, 16), {}),
        ((2, 3, 48), {"num_heads": 2, "rotary_embedding_dim": 16}),
    ],
)
def test_rotary_embedding(shape, attributes, positions, interleaved):
    operands = random(*shape), np.array(positions), Fixed(np.cos(ANGLES)), Fixed(np.sin(ANGLES))
    agrees("RotaryEmbedding", *operands, interleaved=interleaved, **attributes)


def test_the_standard_operator_is_one_layer():
    operands = random(2, 3, 16), random(2, 3, 8), random(2, 3, 8, seed=1), random(3, 3) > -1
    attributes = {"q_num_heads": 4, "kv_num_heads": 2, "is_causal": 1}
    model, feeds = one_node("Attention", *operands, opset=23, **attributes)
    assert_agrees("CpuRef", model, feeds)
    assert "Attention" in [layer.type for layer in armnn.parse(model).layers]
