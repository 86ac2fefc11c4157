"""What the parts of one run share."""

from typing import Any, NamedTuple

from .profiling import ProfileEvent


class Frame(NamedTuple):
    values: dict[Any, int]
    """The value of each symbol that has been bound so far."""
    events: list[ProfileEvent] | None
    """Where a profiled run puts its times."""
