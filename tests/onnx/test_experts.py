"""Mixtures of experts, against ONNX Runtime."""

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import armnn_core as armnn
from tests.onnx.spelling import Spelling
from tests.support.backends import load_on
from tests.support.onnx_models import Fixed, assert_agrees, one_node, onnx_runtime, random, run_on
from tests.support.open_sizes import programs_made
from tests.support.placement import assert_placed

EXPERTS, HIDDEN, INNER = 4, 32, 64
ROUTING = {"k": st.integers(1, 3), "normalize_routing_weights": st.integers(0, 1)}
ACTIVATIONS = st.sampled_from(
    [
        *({"activation_type": name} for name in ("relu", "gelu", "silu", "identity")),
        {"activation_type": "swiglu", "swiglu_fusion": 1},
        {"activation_type": "swiglu", "swiglu_fusion": 1, "swiglu_limit": 0.7}
        | {"activation_alpha": 1.702, "activation_beta": 1.0},
    ]
)


def shapes(activation):
    return (INNER * (2 if "swiglu_fusion" in activation else 1), HIDDEN), (HIDDEN, INNER)


def mixture(activation, has_bias=True, **routing):
    operands = [random(2, 3, HIDDEN), random(6, EXPERTS)]
    for shape in shapes(activation):
        bias = Fixed(random(EXPERTS, shape[0])) if has_bias else None
        operands += [Fixed(random(EXPERTS, *shape) / 8), bias]
    return one_node("com.microsoft.MoE", *operands, **activation, **routing)


def quantized_mixture(activation, bits, block, given=(), **routing):
    operands, zeros = [random(6, HIDDEN), random(6, EXPERTS)], []
    for rows, depth in shapes(activation):
        scales = (EXPERTS, rows, depth // block) if block else (EXPERTS, rows)
        operands += [
            Fixed(random(EXPERTS, rows, depth * bits // 8, dtype=np.uint8)),
            Fixed(abs(random(*scales)) / 2**bits / 4),
            Fixed(random(EXPERTS, rows)) if "bias" in given else None,
        ]
        packed = random(*scales[:-1], -(-scales[-1] * bits // 8), dtype=np.uint8)
        zeros.append(Fixed(packed) if "zero points" in given else None)
    operands += [None] * 3 + zeros + [None, abs(random(6, EXPERTS)) if "shares" in given else None]
    sizes = {"expert_weight_bits": bits} | ({"block_size": block} if block else {})
    return one_node("com.microsoft.QMoE", *operands, **activation, **sizes, **routing)


@given(ACTIVATIONS, st.booleans(), st.fixed_dictionaries(ROUTING))
def test_forms_of_moe(activation, has_bias, routing):
    assert_agrees("CpuRef", *mixture(activation, has_bias, **routing))


@given(
    ACTIVATIONS,
    st.sampled_from([(2, 0), (4, 0), (8, 0), (2, 16), (4, 16), (4, 32)]),
    st.sets(st.sampled_from(["bias", "zero points", "shares"])),
    st.fixed_dictionaries(ROUTING),
)
def test_forms_of_qmoe(activation, storage, given, routing):
    assert_agrees("CpuRef", *quantized_mixture(activation, *storage, given, **routing))


def test_both_run_on_each_backend(backend):
    activation = {"activation_type": "swiglu", "swiglu_fusion": 1, "normalize_routing_weights": 1}
    assert_agrees(backend, *mixture(activation, k=2))
    assert_agrees(backend, *quantized_mixture(activation, 4, 32, ["bias"], k=2))


@pytest.mark.parametrize("storage", [(4, 0), (4, 16), (4, 32), (8, 0)])
@pytest.mark.parametrize("k", [1, EXPERTS])
def test_cpu_acc_serves_experts_of_one_token_and_of_all(storage, k):
    model, feeds = quantized_mixture({"activation_type": "silu"}, *storage, ["zero points"], k=k)
    logits = np.eye(EXPERTS, dtype=np.float32)[[0, 1, 2, 3, 3, 3]]
    assert_agrees("CpuAcc", model, feeds | {"x1": logits})


@pytest.mark.parametrize("make", [mixture, lambda *x, **y: quantized_mixture(*x, 4, 0, **y)])
def test_tied_experts_are_those_of_onnx_runtime(make):
    model, feeds = make({"activation_type": "silu"}, k=2)
    assert_agrees("CpuRef", model, feeds | {"x1": np.zeros_like(feeds["x1"])})


@pytest.mark.parametrize(
    ("attributes", "order"),
    [
        ({"activation_type": "swiglu", "swiglu_fusion": 2}, "joined"),
        ({"activation_type": "swiglu"}, "apart"),
        ({"activation_type": "silu"}, "apart"),
    ],
)
def test_the_layouts_for_cuda_equal_the_interleaved_one(attributes, order):
    gate, up, down = (random(EXPERTS, HIDDEN, HIDDEN, seed=seed) / 8 for seed in range(3))
    inputs = random(5, HIDDEN), random(5, EXPERTS)

    def model(first, *third, **options):
        operands = *inputs, Fixed(first), None, Fixed(down), None, *third
        return one_node("com.microsoft.MoE", *operands, k=2, **options)

    interleaved = np.stack([gate, up], 2).reshape(EXPERTS, -1, HIDDEN)
    plain, feeds = model(interleaved, activation_type="swiglu", swiglu_fusion=1)
    operands = [np.concatenate([gate, up], 1)] if order == "joined" else [gate, Fixed(up)]
    actual = run_on("CpuRef", *model(*operands, **attributes))
    np.testing.assert_allclose(actual, onnx_runtime(plain)(feeds), rtol=1e-4, atol=2e-5)


def gathered(g, weights):
    return g.GatherND(weights, g.Unsqueeze("choices", [-1]))


# The first two are as transformers 5 exports Mixtral and gpt-oss.
SPELLINGS = {
    "weights first": lambda g, w: g.MatMul(gathered(g, w), g.Unsqueeze("x", [-1])),
    "weights last": lambda g, w: g.MatMul(g.Unsqueeze("x", [1]), gathered(g, w.swapaxes(1, 2))),
    "transposed": lambda g, w: g.MatMul(
        g.Unsqueeze("x", [1]), g.Transpose(g.Gather(w, "choices"), perm=[0, 2, 1])
    ),
    "einsum": lambda g, w: g.Einsum("x", g.Gather(w, "choices"), equation="tk,tnk->tn"),
}


def picking(spelling, weights):
    g = Spelling()
    g.input("x", "T", weights.shape[2], dtype=weights.dtype)
    g.input("choices", "T", dtype=np.int64)
    return g.model(SPELLINGS[spelling](g, weights))


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_gathered_weights_are_not_copied_for_each_token(backend, spelling):
    """The copies for 300 tokens would be 16 times the limit."""
    model = picking(spelling, random(EXPERTS, 70, 100) / 8)
    limits = armnn.Limits(max_tensor_bytes=2**19)
    with programs_made() as programs, load_on(backend, model, limits=limits) as loaded:
        for count in 300, 1, 7:
            choices = random(count, dtype=np.int64) % (2 * EXPERTS) - EXPERTS
            feeds = {"x": random(count, 100), "choices": choices}
            (actual,), (expected,) = loaded.run(feeds).values(), onnx_runtime(model)(feeds)
            np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=2e-5)
        assert_placed(loaded, backend)
        with pytest.raises(armnn.InvalidArgumentException, match="out of range"):
            loaded.run(feeds | {"choices": np.full(7, EXPERTS)})
    assert programs == [{}]


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_narrower_experts_are_not_copied_either(spelling, dtype):
    weights, x, choices = random(EXPERTS, 5, 8).astype(dtype), random(3, 8).astype(dtype), [3, 0, 3]
    with load_on("CpuRef", picking(spelling, weights)) as loaded:
        (y,) = loaded.run(x, choices).values()
        assert "ExpertFullyConnected" in [place.type for place in loaded.placement]
    expected = np.einsum("tk,tnk->tn", x.astype("f4"), weights[choices].astype("f4"))
    np.testing.assert_allclose(y.reshape(3, 5).astype("f4"), expected, rtol=2**-8)


def test_gathered_matrices_may_be_read_by_anything_else(backend):
    g = Spelling()
    g.input("choices", 3, dtype=np.int64)
    matrices = g.Gather(random(EXPERTS, 2, 2), "choices")
    model = g.model(g.MatMul(matrices, matrices), g.Relu(matrices), matrices)
    assert_agrees(backend, model, {"choices": np.array([1, 3, 1])})
