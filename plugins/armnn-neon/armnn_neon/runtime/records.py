"""The records that the runtime fills and native code reads."""

import numpy as np


def words(*names: str, itemsize: int | None = None) -> np.dtype[np.void]:
    """A record of 64-bit integers."""
    formats = [np.int64] * len(names)
    return np.dtype({"names": names, "formats": formats, "itemsize": itemsize or 8 * len(names)})


STEP = words("function", "arguments", "tasks", "threads", "scratch", "scratch_stride")

BINDING = words("field", "side", "position", "offset")
"""Before a run, `field` gets an address within one of the inputs (side 0) or outputs (side 1)."""

RUN = words(
    *("first", "second", "bindings", "binding_count", "threads", "pool", "stop"),
    *("data_offset", "none", "interrupted", "start_workers"),
)
"""`first` and `second` are the address of the steps and their count, or the addresses of bytecode
and its registers. A run ends when the word at `stop` is set. `data_offset` is where a NumPy array
keeps the address of its data. The last three are Python objects."""

FAULT = np.dtype([("found", np.int64), ("index", np.int64), ("size", np.int64)])
"""A run's first index that was out of range: which check found it, from 1, and in what size."""

BLOCK = np.dtype([("column", np.int64), ("source", np.int64), ("weights", np.int64)])
"""A block's first column, and where its group's channels and its weights start."""

PAIR = np.dtype([("image", np.int64), ("matrix", np.int64)])
"""The operands of one output image."""

WINDOW = np.dtype([("first", np.int64), ("cells", np.int64)])
"""Along one axis: the offset of a window's first cell in the image, and how many are in it."""

BLEND = np.dtype([("low", np.int64), ("high", np.int64), ("weight", np.float32)], align=True)
"""Along one axis: the offsets of the two inputs of an output, and the weight of the second."""

MAX_THREADS = 256
MAX_TEAMS = 64
"""So many callers at once can have help. A further one runs its steps alone."""
MAX_CORES = 1024  # In the C library's set of cores.
TASK_BITS = 24
MAX_TASKS = (1 << TASK_BITS) - 1

# A pool is a `POOL`, the threads that each team wants, a `WORKER` for each thread, and the teams.
# A team is a `TEAM` and a `MEMBER` for each thread. What different threads write is kept in
# different cache lines.
LINE = 128
POOL = words("version", "teams", "cores", "workers", "needed", "main_thread", itemsize=LINE)
"""`version` changes whenever a run begins or ends. Only the first `teams` have ever been used.
`workers` have been started, and more may be `needed`."""
WORKER = words("asleep", "semaphore", "waker", itemsize=LINE)
TEAM = words("unfinished", itemsize=LINE)
MEMBER = words("ticket", "step", "stop", "occupied", itemsize=LINE)

WANTS_AT = POOL.itemsize
WORKERS_AT = WANTS_AT + 8 * MAX_TEAMS
TEAMS_AT = WORKERS_AT + MAX_THREADS * WORKER.itemsize
TEAM_BYTES = TEAM.itemsize + MAX_THREADS * MEMBER.itemsize
POOL_BYTES = TEAMS_AT + MAX_TEAMS * TEAM_BYTES
