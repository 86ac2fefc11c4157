"""MoE and QMoE: a router chooses k experts for each token, and their results are mixed."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from armnn_core import layers
from armnn_core.backend import sizes
from armnn_core.compiler.parsing import Value, stack
from armnn_core.compiler.parsing.operators.experts import by_experts

from ..call import Call, Rule
from ..narrowed import unpacked

_ACTIVATIONS: dict[str, Callable[[Value], Value]] = {
    "relu": lambda x: x.activate("relu"),
    "relu2": lambda x: x.activate("relu").square(),
    "gelu": lambda x: x.activate("gelu_tanh"),
    "geglu": lambda x: x.activate("gelu_tanh"),
    "silu": lambda x: x.activate("silu"),
    "swiglu": lambda x: x,
    "identity": lambda x: x,
}


class _Projection(NamedTuple):
    """One product of every expert."""

    weights: Callable[[int], tuple[list[Value], int | None]]
    """From the depth to the operands of ExpertFullyConnected, and its bits."""
    bias: Value | None

    def of(self, x: Value, choices: Value) -> Value:
        operands, bits = self.weights(int(x.shape[-1]))
        y = by_experts(x, choices, *operands, bits=bits)
        return y + self.bias.widened().take(choices, 0) if self.bias else y


def _floats(call: Call, weights: Value, depth: int) -> tuple[list[Value], None]:
    """Older files name the last two axes the other way round, for the same data."""
    call.require_rank(weights, 3, 3)
    rows = math.prod(weights.shape[1:]) // max(depth, 1)
    return [weights.reshape(weights.shape[0], rows, depth)], None


def _integers(
    call: Call, bits: int, weights: Value, scales: Value, zeros: Value | None, depth: int
) -> tuple[list[Value], int]:
    """Without blocks, a row has one scale, and the zero points of all rows are packed together."""
    call.require(bits in (2, 4, 8), f"weights of {bits} bits are not supported")
    call.require_rank(scales, 2, 3)
    (count, rows, *rest), block = scales.shape, call.integer("block_size", 0)
    blocks = math.prod(rest)
    fits = blocks > 0 and depth % blocks == 0 and (not rest or block in (0, depth // blocks))
    fits = (
        fits
        and depth // blocks * bits % 8 == 0
        and weights.size == count * rows * depth * bits // 8
    )
    call.require(
        fits, f"weights {weights.shape} and scales {scales.shape} do not fit a depth of {depth}"
    )
    weights = weights.reshape(count, rows, blocks, depth // blocks * bits // 8)
    if bits == 2:
        weights = stack(
            [weights & 3 | (weights & 12) * 4, weights / 16 & 3 | weights / 64 * 16], -1
        )
        weights = weights.flatten(3)
    if zeros is None:
        zeros = call.full((count, rows, blocks), 2 ** (bits - 1), np.uint8)
    else:
        zeros = unpacked(zeros, bits).window(-1, 0, scales.shape[-1]).reshape(count, rows, blocks)
    return [weights, scales.widened().reshape(count, rows, blocks), zeros], max(bits, 4)


def _routes(call: Call, logits: Value, given: Value | None) -> tuple[Value, Value]:
    """The choices [T, k], and their shares. Those are a softmax of the logits, unless `given`.

    As in ONNX Runtime on a CPU, a tie goes to the later expert, and QMoE's softmax is always one
    of the chosen logits alone.
    """
    call.require_rank(logits, 2, 2)
    call.require(not call.flag("use_sparse_mixer"), "use_sparse_mixer is not supported")
    _, from_end = logits.widened().flip(1).apply_many(layers.TopK(call.integer("k", 1)))
    choices = call.numbers(logits.shape[1] - 1) - from_end.cast(np.int64)
    every = given.widened() if given else logits.widened().apply(layers.Softmax())
    shares = every.apply(layers.GatherElements(axis=1), choices)
    if call.flag("normalize_routing_weights") or (call.node.type == "QMoE" and not given):
        total = shares.reduce("sum", [1])
        shares = shares / total.equals(0).select(1, total)
    return choices, shares


def _activated(call: Call, first: Value, third: Value | None) -> Value:
    """A gate's other factor is the third projection, or else a part of the first."""
    name, fusion = call.choice("activation_type", _ACTIVATIONS), call.integer("swiglu_fusion", 0)
    alpha, beta = call.number("activation_alpha", 1), call.number("activation_beta", 0)
    limit, is_late = (
        call.number("swiglu_limit", math.inf),
        call.flag("swiglu_limit_after_activation"),
    )
    if name in ("swiglu", "geglu") and third is None:
        call.require(sizes.equal(first.shape[-1] % 2, 0), f"{name} cannot halve {first.info}")
        halves = first.split(2, -1) if fusion == 2 else (first.part(-1, x, None, 2) for x in (0, 1))
        first, third = halves
    if name != "swiglu":
        return _ACTIVATIONS[name](first) * third if third else _ACTIVATIONS[name](first)
    assert third
    gate = first if is_late else first.minimum(limit)
    gate = gate * (gate * alpha).activate("sigmoid")
    return (gate.minimum(limit) if is_late else gate) * (third.clamp(-limit, limit) + beta)


def _mixed(
    call: Call, x: Value, logits: Value, given: Value | None, *projections: _Projection | None
) -> Value:
    call.require_rank(x, 2, 3)
    (first, second, third), tokens = projections, x.flatten(0, -1).widened()
    if not (first and second):
        raise call.error("it lacks the weights or the scales of its experts")
    choices, shares = _routes(call, logits, given)
    call.require(sizes.equal(choices.shape[0], tokens.shape[0]), "each token needs a row of logits")
    rows = tokens.unsqueeze(1).broadcast_to((*choices.shape, x.shape[-1]))
    hidden = _activated(call, first.of(rows, choices), third and third.of(rows, choices))
    y = (second.of(hidden, choices) * shares.unsqueeze(2)).reduce("sum", [1], keep_dims=False)
    return y.reshape(*x.shape).cast(x.dtype)


def mixture(call: Call, x: Value, logits: Value, *operands: Value | None) -> Value:
    """The operands are the weights and the bias of each of up to three projections."""
    call.require(len(operands) <= 6, f"it takes 8 inputs, not {2 + len(operands)}")
    operands += (None,) * (6 - len(operands))
    call.require(operands[4] or not operands[5], "it has a third bias without weights")
    projections = (
        _Projection(partial(_floats, call, weights), bias) if weights else None
        for weights, bias in zip(operands[::2], operands[1::2])
    )
    return _mixed(call, x, logits, None, *projections)


def quantized_mixture(call: Call, x: Value, logits: Value, *operands: Value | None) -> Value:
    """Weights, scales and bias of three projections; their zero points; the router's weights."""
    if call.attribute("quant_type", str, "int") != "int" or any(operands[13:]):
        raise call.unsupported("experts in floats of 8 or 4 bits")
    call.require(call.integer("weights_prepacked", -1) != 1, "prepacked weights are not supported")
    call.ignore("accuracy_level")  # It allows rounding, and does not ask for it.
    operands += (None,) * (13 - len(operands))
    projections: list[_Projection | None] = []
    for index, zeros in enumerate(operands[9:12]):
        weights, scales, bias = operands[3 * index : 3 * index + 3]
        bits = call.integer(
            f"fc{index + 1}_expert_weight_bits", call.integer("expert_weight_bits", 4)
        )
        if weights and scales:
            projections.append(
                _Projection(partial(_integers, call, bits, weights, scales, zeros), bias)
            )
        else:
            call.require(not any((weights, scales, bias, zeros)), f"fc{index + 1} is incomplete")
            projections.append(None)
    return _mixed(call, x, logits, operands[12], *projections)


RULES: dict[str, Rule] = {"com.microsoft.MoE": mixture, "com.microsoft.QMoE": quantized_mixture}
