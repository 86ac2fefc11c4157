"""How the lines along one axis of a tensor are shared out among work items, for lines.cl."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

from armnn_core.backend import sizes, walks

from ...runtime.device import DeviceClass
from ..launch import Buffer, Divisor, Launch, Value
from ..traits import Traits

# The most that a kernel keeps in local memory for each work item.
_SHARE_BYTES = 16
# Work items that keep one compute unit busy, and those that should read adjacent elements.
_ITEMS_PER_UNIT = {DeviceClass.CPU: 1, DeviceClass.MOBILE: 256, DeviceClass.DISCRETE: 1024}
_ADJACENT_ITEMS = {DeviceClass.CPU: 1, DeviceClass.MOBILE: 8, DeviceClass.DISCRETE: 16}


class Lines(NamedTuple):
    """A tensor as [outer][length][inner]."""

    outer: int
    length: int
    inner: int

    @classmethod
    def along(cls, shape: Sequence[int], axis: int) -> Self:
        return cls(*walks.around(shape, axis))

    @property
    def number(self) -> int:
        return self.outer * self.inner

    def wanted_items(self, traits: Traits) -> int:
        """How many work items for each line would fill the device."""
        busy = traits.compute_units * _ITEMS_PER_UNIT[traits.device_class]
        return sizes.ceil_divide(busy, sizes.typical(self.number))

    def team(self, traits: Traits) -> int:
        """How many work items share a line. CPU drivers are slow to build barriers, and get 1."""
        group, adjacent = traits.group_size, _ADJACENT_ITEMS[traits.device_class]
        if not traits.specializes or traits.local_memory < group * _SHARE_BYTES:
            return 1
        if self.inner == 1:
            wanted = min(max(self.wanted_items(traits), 2 * adjacent), group)
        else:
            wanted = min(
                self.wanted_items(traits), group // min(sizes.typical(self.inner), adjacent)
            )
        return 1 << (max(1, min(wanted, sizes.typical(self.length) // 2)).bit_length() - 1)

    def launch(
        self,
        traits: Traits,
        kernel: str,
        files: tuple[str, ...],
        *,
        reads: Mapping[str, Buffer],
        writes: Mapping[str, Buffer],
        values: Mapping[str, Value],
        defines: Mapping[str, int | str] | None = None,
    ) -> Launch:
        """The launch of a kernel that calls ``own_line``."""
        team, group = self.team(traits), traits.group_size
        along_memory = self.inner == 1 or team == 1
        return Launch(
            kernel=kernel,
            files=files,
            size=(self.number * team,),
            group=(group,),
            reads=reads,
            writes=writes,
            values={
                "line_count": self.number,
                "line_length": self.length,
                "inner": Divisor(self.inner),
                **values,
            },
            defines={"TEAM": team, "GROUP": group, "ALONG_MEMORY": along_memory, **(defines or {})},
        )
