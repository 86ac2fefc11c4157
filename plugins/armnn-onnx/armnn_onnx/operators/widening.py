"""Operators of several layers on float16: like one layer, they work in float32 and round once."""

import functools
from typing import Any, TypeVar, cast

import numpy as np

from armnn_core.compiler.parsing import Value

from ..call import Call, Rule

AnyRule = TypeVar("AnyRule", bound=Rule)


def in_float32(rule: AnyRule) -> AnyRule:
    """`rule` with its float16 inputs widened. Its outputs must have the type of its first input."""

    @functools.wraps(rule)
    def widened(call: Call, first: Value, *others: Value | None) -> Any:
        if first.dtype != np.float16:
            return rule(call, first, *others)
        inputs = [x.widened() if x and x.dtype == np.float16 else x for x in (first, *others)]
        results: Any = rule(call, *inputs)
        if isinstance(results, Value):
            return results.cast(np.float16)
        return [y and y.cast(np.float16) for y in results]

    return cast(AnyRule, widened)
