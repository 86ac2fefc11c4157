"""What a rule sees of the node that it lowers, and how it gets its arguments.

A rule is a function whose parameters have the names and defaults of the operator's schema. It gets
the `Call` too, if it has a parameter `call`. An argument that the rule has no parameter for is
refused, unless it is None or in `_IMPLIED`. A test sees to it that rules read all their parameters.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from armnn_core import UnsupportedOperatorException
from armnn_core.compiler.parsing import DType, Value, is_open, select
from armnn_core.compiler.parsing.operators.site import Site

from .element_types import rounded, working_dtype
from .graph import Graph, Name, Node, Type

Rule: TypeAlias = Callable[..., Any]
"""It returns the node's result, or a sequence of them. One that nothing reads may be None."""

Operand: TypeAlias = Value | float
"""A tensor or a number. That may be an open size, a condition on one, or a scalar `Value`."""

INTEGERS = (-(2**63), 2**63 - 1)

# These decide the type of the result, which the graph states, or only where and how it is stored.
_IMPLIED = frozenset(
    "dtype half_to_float out_int32 device layout memory_format non_blocking pin_memory copy "  # noqa: SIM905
    "allow_tf32 benchmark cudnn_enable cudnn_enabled deterministic implicit".split()
)


class Refusal(UnsupportedOperatorException):
    """An operator that has a rule, in a form that the rule does not cover."""

    node = ""
    """The name of the node of the main graph that is, or holds, the operator."""


@dataclass(frozen=True)
class Call(Site):
    node: Node
    types: Mapping[str, Type]
    used: frozenset[str]
    """The names that some node reads, or that the graph returns."""
    lower: Callable[[Graph, Sequence[Any]], list[Any]]
    """Lowers a branch or a loop's body, for the given inputs."""

    def unsupported(self, things: str) -> Refusal:
        return Refusal(f"{self.node}: {things} are not supported")

    @property
    def result(self) -> Type:
        """The type of the first result."""
        return self.types[self.node.outputs[0]]

    @property
    def dtype(self) -> DType:
        """The dtype in which the first result is held. PyTorch's type promotion has chosen it."""
        return working_dtype(self.result.dtype)

    def type_of(self, parameter: str) -> Type | None:
        argument = self.node.arguments.get(parameter)
        return self.types.get(argument.text) if isinstance(argument, Name) else None

    def wants(self, output: int) -> bool:
        return any(name in self.used for name in self.node.outputs[output : output + 1])

    def operand(self, x: Operand, dtype: DTypeLike | None = None) -> Value:
        """A tensor or a number as a tensor of `dtype`, by default that of the result."""
        dtype = self.dtype if dtype is None else dtype
        if isinstance(x, Value):
            return x.cast(dtype)
        if is_open(x):
            return self.numbers(as_size(x)).cast(dtype)
        with np.errstate(all="ignore"):
            return self.constant(np.asarray(x).astype(dtype))

    def stored(self, x: Operand) -> Value:
        """As `operand`, rounded as PyTorch would round it to store it in the result."""
        return rounded(self.operand(x), self.result.dtype)

    def factor(self, x: Value, weight: Value) -> Value:
        """`x` as a product reads it. Rounded as in PyTorch, it can be multiplied in bfloat16."""
        is_rounded = weight.is_constant and self.result.dtype == "bfloat16"
        return rounded(x, "bfloat16") if is_rounded else x

    def number(self, x: Operand, what: str) -> float:
        """As a plain number. If sizes or inputs decide it, the program holds only for this one."""
        if isinstance(x, Value):
            return self.network.value_of(x.tensor, f"the {what} of {self.node}").item()
        return float(as_size(x))

    def size(self, x: Value, what: str) -> int:
        """The one integer of a tensor as a size, which only a run may be able to tell."""
        purpose = f"the {what} of {self.node}"
        return self.network.read_sizes(x.reshape().tensor, purpose, INTEGERS).item()


def as_size(x: Any) -> Any:
    """A condition as 0 or 1, and any other number as it is."""
    return select(x, 1, 0) if is_condition(x) else x


def is_condition(x: object) -> bool:
    return isinstance(x, bool) or hasattr(x, "indicator")


@cache
def parameters(rule: Rule) -> Mapping[str, inspect.Parameter]:
    return inspect.signature(rule, eval_str=True).parameters


def misfit(rule: Rule, node: Node) -> str | None:
    """Why the rule cannot take the node's arguments, if it cannot."""
    known = parameters(rule)
    for name, argument in node.arguments.items():
        is_read = name in known and name != "call" and known[name].kind != known[name].KEYWORD_ONLY
        if not (is_read or name in _IMPLIED or argument is None):
            return f"with the argument {name}"
    for name, parameter in known.items():
        if parameter.default is parameter.empty and name != "call" and name not in node.arguments:
            return f"without the argument {name}"
    return None


def apply_rule(rule: Rule, call: Call, arguments: Mapping[str, Any]) -> Any:
    given: dict[str, Any] = {}
    for name, parameter in parameters(rule).items():
        if name == "call":
            given[name] = call
        elif name in arguments:
            given[name] = _as_annotated(call, name, arguments[name], parameter.annotation)
    return rule(**given)


def _as_annotated(call: Call, name: str, argument: Any, annotation: Any) -> Any:
    """Where a schema has a tensor, a number may stand for it, and the other way round."""
    if annotation is Value and not isinstance(argument, Value):
        call.require(argument is not None, f"it lacks its input {name}")
        return call.operand(argument)
    if annotation in (int, int | None) and isinstance(argument, Value):
        return call.size(argument, name)
    if annotation in (float, float | None) and argument is not None:
        return call.number(argument, name)
    return argument
