"""How work is cut into tasks for the threads."""

import math

# What each thread adds to the cost of sharing a step.
_CYCLES_PER_THREAD = 750
_CYCLES_PER_TASK = 12000
_TASKS_PER_THREAD = 8
_TILES_IN_A_BAND = 64  # More would share the packing better, but outgrow the second-level cache.


def threads_for(most: int, cycles: float) -> int:
    """How many threads are worth having for work that takes one about `cycles`."""
    return int(max(1, min(most, math.sqrt(max(cycles, 0) / _CYCLES_PER_THREAD))))


def task_count(most_threads: int, cycles: float) -> int:
    """Into how many equal tasks such work is best cut."""
    if (threads := threads_for(most_threads, cycles)) == 1:
        return 1
    return threads * int(max(1, min(_TASKS_PER_THREAD, cycles / threads // _CYCLES_PER_TASK)))


def split_evenly(most_threads: int, count: int, cycles: float, multiple: int) -> tuple[int, int]:
    chunk = multiple * max(1, -(-count // (multiple * task_count(most_threads, cycles))))
    return max(0, -(-count // chunk)), chunk


def cut_grid(threads: int, rows: int, columns: int, cycles: float, unit: int) -> tuple[int, ...]:
    """The number of tasks, the rows of a band, the parts of a row, and the columns of a part."""
    if rows <= 0 or columns <= 0:
        return 0, 1, 1, unit
    wanted = task_count(threads, cycles)
    band = -(-rows // wanted)
    part = unit * -(-columns // (unit * -(-wanted // rows)))
    parts = -(-columns // part)
    return parts * -(-rows // band), band, parts, part


def batch_part(batch: int, fitting: int) -> int:
    """At most `fitting` images, so that the last part repeats few: of 8, 2 and not 3."""
    if batch <= fitting:
        return batch
    fewest = -(-batch // fitting)
    parts = (-(-batch // count) for count in range(fewest, fewest + min(fewest, 8)))
    return min(parts, key=lambda part: -batch % part)


def query_bands(threads: int, units: int, rows: int, height: int, cycles: int) -> tuple[int, int]:
    """The rows of a band, in whole tiles, and how many bands a unit has.

    Each band packs the keys anew, so units are cut only as far as the threads need: two tasks
    each at least, since a causal mask makes later bands longer.
    """
    tiles, units = max(-(-rows // height), 1), max(units, 1)
    wanted = min(task_count(threads, cycles), 3 * threads)
    bands = max(-(-tiles // _TILES_IN_A_BAND), -(-wanted // units))
    band = height * -(-tiles // bands)
    return band, -(-rows // band)


def key_parts(threads: int, units: int, cycles: int) -> int:
    """Into how many parts to cut the keys, so that threads get equal shares: of 3 units, 2."""
    threads = threads_for(threads, cycles)
    return 1 if units >= 8 * threads else threads // math.gcd(threads, max(units, 1))
