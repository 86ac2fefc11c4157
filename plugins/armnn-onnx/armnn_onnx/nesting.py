"""If and Loop layers, for bodies that take and give the values of an ONNX graph."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from armnn_core import Tensor
from armnn_core.compiler.parsing import Value, add_if, add_loop

from .call import Call
from .containers import Item, Layout

Step: TypeAlias = Callable[
    [Value, list[Item]], tuple[Value | None, Sequence[Item], Sequence[Value]]
]
"""From the iteration's index and the carried items: whether to go on (None for always), the next
carried items, and what to collect along its first axis."""


class _Widened(Exception):
    """A body has given what the layouts did not hold, so all has to be lowered again."""


class _Layouts:
    """Those of the outputs of two branches, or of the items that a loop carries."""

    def __init__(self, call: Call) -> None:
        self._call = call
        self._layouts: list[Layout] | None = None
        self._outside = call.emitter.network.scope.count

    def tensors(self, items: Sequence[Item]) -> list[Tensor]:
        call = self._call
        found = [Layout.of(call, item).without_symbols_after(self._outside) for item in items]
        known = found if self._layouts is None else self._layouts
        call.require(len(found) == len(known), f"it gives {len(found)} values for {len(known)}")
        # The core sees to the sizes of plain tensors.
        self._layouts = [
            a if a.is_tensor and b.is_tensor else a.joined(call, b) for a, b in zip(known, found)
        ]
        if self._layouts != known:
            raise _Widened
        pairs = zip(self._layouts, items)
        return [x.tensor for layout, item in pairs for x in layout.tensors(call, item)]

    def items(self, tensors: Sequence[Tensor]) -> tuple[list[Item], list[Value]]:
        """With the tensors that are left over."""
        values = map(self._call.emitter.wrap, tensors)
        return [layout.item(values) for layout in self._layouts or ()], list(values)


def branch(
    call: Call,
    condition: Value,
    then: Callable[[], Sequence[Item]],
    otherwise: Callable[[], Sequence[Item]],
) -> list[Item]:
    layouts, emitter = _Layouts(call), call.emitter

    def body(lower: Callable[[], Sequence[Item]]) -> Callable[[], list[Tensor]]:
        return emitter.nested(lambda: layouts.tensors(lower()))

    while True:
        try:
            bodies = body(then), body(otherwise)
            outputs = add_if(emitter.network, condition.tensor, *bodies, name=call.node.name)
            return layouts.items(outputs)[0]
        except _Widened:
            pass


def repeat(
    call: Call, most: Value, carried: Sequence[Item], step: Step, condition: Value | None = None
) -> tuple[list[Item], list[Value]]:
    """The last carried items, and what has been collected."""
    layouts, emitter, always = _Layouts(call), call.emitter, call.constant(True)

    def body(iteration: Tensor, *inputs: Tensor) -> list[Tensor]:
        goes_on, updated, collected = step(emitter.wrap(iteration), layouts.items(inputs)[0])
        flag = (goes_on or always).reshape().cast(bool)
        return [flag.tensor, *layouts.tensors(updated), *(x.tensor for x in collected)]

    limit, first = most.reshape().cast(np.int64), (condition or always).reshape().cast(bool)
    while True:
        try:
            inputs = limit.tensor, first.tensor, layouts.tensors(carried)
            outputs = add_loop(emitter.network, *inputs, emitter.nested(body), name=call.node.name)
            return layouts.items(outputs)
        except _Widened:
            pass
