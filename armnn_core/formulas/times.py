"""Estimates of a backend's times, which decide the placement of a model with open sizes."""

import math

from ..backend.interface import Rates

_NANOSECONDS = 1e9


def call_overhead(rates: Rates, crossing: int) -> int:
    return round(_NANOSECONDS * (rates.call + max(crossing, 0) / rates.transferred))


def step_time(rates: Rates, operations: int, traffic: int) -> int:
    """Nanoseconds, with as many workers as pay for their `step` time each."""
    alone = max(operations / rates.multiplied + traffic / rates.moved, 0)
    workers = min(rates.workers, max(1, math.sqrt(alone / rates.step)))
    return round(_NANOSECONDS * (alone / workers + rates.step * workers))
