"""The fused attention operators, against ONNX Runtime."""

import numpy as np
import pytest

from tests.support.onnx_models import Fixed, one_node, onnx_runtime, random, run_on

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
