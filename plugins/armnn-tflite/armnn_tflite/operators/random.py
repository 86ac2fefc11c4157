"""Random numbers. With a seed they are LiteRT's own, from run to run: those of Philox 4x32-10."""

import math
from functools import partial

import numpy as np

from armnn_core import layers
from armnn_core.compiler.parsing import RandomKey, Value, ceil_divide, stack

from ..node import Node, Rule
from .control import assign, assigned

_WORD = 2**32 - 1
_MULTIPLIERS = 0xD2511F53, 0xCD9E8D57
_KEY_STEPS = 0x9E3779B9, 0xBB67AE85
_ROUNDS = 10


def draw(distribution: str, node: Node) -> Value:
    shape = node.sizes(0, "shape")
    node.check_size(shape, np.float32)
    if not node.operator.writes:
        return node.add(RandomKey(())).apply(layers.Random(shape, distribution=distribution))
    (drawn,), blocks = assigned(node), ceil_divide(count := math.prod(shape), 4)
    assign(node, [drawn + node.numbers(blocks, np.int64)])
    words = _philox(drawn + node.arange(blocks, np.int64), node.options.seed, node.options.seed2)
    values = [(x & (2**23 - 1)).cast(np.float32) * 2.0**-23 for x in words]
    if distribution == "normal":
        values = [*_box_muller(*values[:2]), *_box_muller(*values[2:])]
    return stack(values, 1).flatten().window(0, 0, count).reshape(*shape)


def _philox(counters: Value, seed: int, seed2: int) -> list[Value]:
    """Four words of 32 bits for each counter. They are held in int64, whose products wrap."""

    def high(x: Value) -> Value:
        return x.apply(layers.ShiftRight(), x.like(32)) & _WORD

    def mixed(product: Value, word: Value, key: int) -> Value:
        return high(product).apply(layers.Xor(), word).apply(layers.Xor(), word.like(key & _WORD))

    # LiteRT keeps only the low 32 bits of each seed, and extends their sign.
    seed, seed2 = ((x + 2**31) % 2**32 - 2**31 for x in (seed, seed2))
    a, b = counters & _WORD, high(counters)
    c, d = (counters.like(x & _WORD) for x in (seed2, seed2 >> 32))
    for index in range(_ROUNDS):
        first, second = a * _MULTIPLIERS[0], c * _MULTIPLIERS[1]
        a = mixed(second, b, seed + index * _KEY_STEPS[0])
        c = mixed(first, d, (seed >> 32) + index * _KEY_STEPS[1])
        b, d = second & _WORD, first & _WORD
    return [a, b, c, d]


def _box_muller(u: Value, v: Value) -> tuple[Value, Value]:
    radius, angle = (-2 * u.maximum(1e-7).log()).sqrt(), v * (2 * math.pi)
    return radius * angle.apply(layers.Sin()), radius * angle.apply(layers.Cos())


RULES: dict[str, Rule] = {
    "RANDOM_STANDARD_NORMAL": partial(draw, "normal"),
    "RANDOM_UNIFORM": partial(draw, "uniform"),
}
