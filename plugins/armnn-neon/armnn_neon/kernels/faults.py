"""How a kernel reports data that it cannot take."""

from typing import Any, NamedTuple

from armnn_neon.simd import Value, when
from armnn_neon.simd.threads import atomic_replace


class Check(NamedTuple):
    """A workload's record of its first fault, and the number that stands for this check in it."""

    fault: Any
    number: Any

    def report(self, is_wrong: Value, index: Value, size: Value) -> None:
        with when(is_wrong), when(atomic_replace(self.fault.field("found"), 0, self.number)):
            self.fault.field("index").store(index)
            self.fault.field("size").store(size)
