"""What ONNX Runtime's model builder writes for LFM2, Qwen3.5 and Qwen-VL, against ONNX Runtime."""

import numpy as np
import pytest

import armnn_core as armnn
from tests.support.onnx_models import Fixed, assert_agrees, one_node, random, run_on


def check(operator, *operands, backend="CpuRef", **attributes):
    assert_agrees(backend, *one_node(f"com.microsoft.{operator}", *operands, **attributes))


@pytest.mark.parametrize("attributes", [{"ndim": 1}, {"dilation": 2, "activation": "silu"}])
@pytest.mark.parametrize("channels_last", [0, 1])
@pytest.mark.parametrize("has_past", [False, True])
def test_a_causal_convolution(attributes, channels_last, has_past):
    lengths = 5, 2 * attributes.get("dilation", 1)
    x, past = (random(2, n, 2, 3) if channels_last else random(2, 6, n) for n in lengths)
    operands = x, Fixed(random(6, 1, 3)), Fixed(random(6)), past if has_past else None
    attributes = attributes | {"channels_last": channels_last, "outputs": "y,state"}
    check("CausalConvWithState", *operands, **attributes)


def test_a_window_of_states_is_refused():
    operands = random(2, 6, 5), Fixed(random(6, 1, 3))
    model = one_node("com.microsoft.CausalConvWithState", *operands, state_window=2)
    with pytest.raises(armnn.ParseException, match="state_window must be 0"):
        run_on("CpuRef", *model)


@pytest.mark.parametrize("heads", [(2, 2, 2), (4, 2, 2), (2, 2, 4), (2, 4, 4), (4, 2, 4)])
@pytest.mark.parametrize("rule", ["gated_delta", "gated", "delta", "linear"])
def test_linear_attention(heads, rule):
    queries, keys, values = heads
    operands = [
        random(2, 3, queries * 4),
        random(2, 3, keys * 4, seed=1) / 2,
        random(2, 3, values * 5),
        random(2, values, 4, 5),
        -abs(random(2, 3, values * (4 if rule == "gated" else 1))) if "gated" in rule else None,
        abs(random(2, 3, 1 if rule == "delta" else values)) / 2 if "delta" in rule else None,
    ]
    attributes = {"q_num_heads": queries, "kv_num_heads": values, "update_rule": rule}
    check("LinearAttention", *operands, outputs="y,state", **attributes)


def test_the_gates_of_linear_attention():
    operands = random(2, 3, 4) * 30, Fixed(random(4)), Fixed(random(4, seed=1)), random(2, 3, 4)
    check("LinearAttentionGate", *operands, outputs="decay,beta")


@pytest.mark.parametrize("attributes", [{}, {"activation": "sigmoid", "epsilon": 0.1}])
def test_a_gated_normalization(attributes):
    operands = random(2, 3, 8) / 300, Fixed(random(4)), random(2, 3, 8, seed=1)
    check("GatedRMSNorm", *operands, **attributes)


def test_a_gated_sum():
    check("GatedAdd", random(2, 3, 8), random(2, 3, 8, seed=1), random(2, 3, 1))


@pytest.mark.parametrize("shape", [(2, 3, 32), (2, 2, 3, 16)])
@pytest.mark.parametrize("sections", [[4, 2, 2], [2, 3, 3], [1, 5, 2], [2, 1, 1]])
@pytest.mark.parametrize(
    "attributes", [{}, {"mrope_layout": 1}, {"interleaved": 1, "mrope_layout": 1, "scale": 2.0}]
)
def test_rotary_positions_in_time_height_and_width(shape, sections, attributes):
    tables = [Fixed(f(random(32, sum(sections)))) for f in (np.cos, np.sin)]
    operands = random(*shape), random(3, 2, 3, dtype=np.int64) % 32, *tables
    sizes = {"num_heads": 2, "rotary_embedding_dim": 2 * sum(sections), "mrope_section": sections}
    check("MRotaryEmbedding", *operands, **sizes, **attributes)
