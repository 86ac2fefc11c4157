"""A call just like the last one, to a model that is one part, as straight-line Python.

The session's loops over inputs and outputs take longer than a small model's kernels do. So the text
below is spelled out for the model's numbers of those. Nothing from a model's file is in it.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import Any

import numpy as np

from ..graph.tensor import DType, Shape
from .executable import Executable
from .interpreter import PartRunner
from .state import State

CONTIGUOUS_AND_ALIGNED = 0x101  # Bits of `ndarray.flags.num`.
_PORTS = range(1, 33)

Rerun = Callable[[Sequence[Any]], dict[str, Any] | None]
"""It gives the outputs before any `assembled`, or None if the inputs are of other types."""

_TEXT = """
def make(inputs, outputs, state, run, blamed):
    [{input_ports}] = inputs
    [{output_ports}] = outputs

    def rerun(given):
        try:
            if type(named := given[0]) is not dict:
                [{x}] = given
            elif len(given) == 1 and len(named) == len(inputs):
                {x} = {x_by_name}
            else:
                return None
        except (LookupError, ValueError):
            return None
        if not ({are_alike}):
            return None
        try:
            {y} = {new_arrays}
            if old := state.arrays:
                run([{x} *old], [{y} *state.spare])
                state.arrays, state.spare = state.spare, old
            else:
                run([{x}], [{y}])
        except Exception as error:
            raise blamed("run", error) from error
        return {{{y_by_name}}}

    return rerun
"""


def rerun_of(
    executable: Executable,
    runner: PartRunner,
    inputs: Iterable[tuple[str, tuple[Shape, DType]]],
    state: State,
) -> Rerun | None:
    """None unless all state has kept its shapes in the last run, and lies on the host."""
    ports = [*inputs], [*zip(executable.outputs, runner.types)]
    is_on_host = all(type(x) is np.ndarray for x in state.arrays)
    if not is_on_host or len(state.spare) != len(state.arrays):
        return None
    if any(len(x) not in _PORTS for x in ports):
        return None
    return _maker(*map(len, ports))(*ports, state, runner.workload.run, runner.blamed)


@cache
def _maker(inputs: int, outputs: int) -> Callable[..., Rerun]:
    def listed(text: str, count: int, separator: str = ", ") -> str:
        return "".join(text.replace("#", str(index)) + separator for index in range(count))

    is_alike = (
        "type(x#) is ndarray and x#.shape == x#_shape and x#.dtype == x#_dtype"
        f" and x#.flags.num & {CONTIGUOUS_AND_ALIGNED} == {CONTIGUOUS_AND_ALIGNED}"
    )
    text = _TEXT.format(
        input_ports=listed("(x#_name, (x#_shape, x#_dtype))", inputs),
        output_ports=listed("(y#_name, (y#_shape, y#_dtype))", outputs),
        x=listed("x#", inputs),
        x_by_name=listed("named[x#_name]", inputs),
        are_alike=listed(is_alike, inputs, " and ") + "True",
        y=listed("y#", outputs),
        new_arrays=listed("empty(y#_shape, y#_dtype)", outputs),
        y_by_name=listed("y#_name: y#", outputs),
    )
    names: dict[str, Any] = {"ndarray": np.ndarray, "empty": np.empty}
    exec(compile(text, "<rerun>", "exec"), names)
    maker: Callable[..., Rerun] = names["make"]
    return maker
