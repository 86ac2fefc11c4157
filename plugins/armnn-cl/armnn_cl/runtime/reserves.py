"""Blocks of memory that follow what runs need: upwards at once, and downwards after a while."""

from collections.abc import Callable
from contextlib import suppress
from typing import Generic, TypeVar

from armnn_core import RuntimeException

T = TypeVar("T")

_HEADROOM, _SMALL_ALLOCATION = 16, 16 << 20
_NEGLIGIBLE = 1 << 20
_LEAST_PATIENCE = 8
_SOON = 16  # In multiples of the patience.


class Reserve(Generic[T]):
    """One block, which doubles when it is too small and is cut when it stays too large.

    It is cut after 8 runs in a row that leave a sixth of it unused. If it then soon has to grow
    again, it waits twice as long the next time, so sizes that alternate settle on the largest.
    """

    def __init__(self, allocate: Callable[[int], T], *, has_headroom: bool) -> None:
        """A discrete GPU's driver takes milliseconds over even a small allocation. With
        `has_headroom`, a small one is made larger at once."""
        self._allocate, self._has_headroom = allocate, has_headroom
        self.block: T | None = None
        self._size = 0
        self._runs = 0
        self._cut_at: int | None = None
        self._patience = _LEAST_PATIENCE
        self._modest: list[int] = []
        """The needs of the latest runs, for all of which the block was too large."""

    def suits(self, need: int) -> bool:
        """Count a run, and say whether it can keep the block."""
        self._runs += 1
        if self.block is None or need > self._size:
            return False
        if self._size - _NEGLIGIBLE > 1.2 * self._roomy(need):
            self._modest.append(need)
        else:
            self._modest.clear()
        return len(self._modest) < self._patience

    def replace(self, need: int) -> T:
        """The old block goes first. A device that cannot spare room to grow gives just the need."""
        if need <= self._size:
            wanted, self._cut_at = self._roomy(max([need, *self._modest])), self._runs
        else:
            wanted = max(self._roomy(need), 2 * self._size)
            if self._cut_at is not None:
                is_soon = self._runs - self._cut_at <= _SOON * self._patience
                self._patience = 2 * self._patience if is_soon else _LEAST_PATIENCE
                self._cut_at = None
        self.release()
        if wanted > need:
            with suppress(RuntimeException):
                self.block, self._size = self._allocate(wanted), wanted
        if self.block is None:
            self.block, self._size = self._allocate(need), need
        return self.block

    def release(self) -> None:
        self.block, self._size, self._modest = None, 0, []

    def _roomy(self, need: int) -> int:
        return max(need, min(_HEADROOM * need, _SMALL_ALLOCATION)) if self._has_headroom else need
