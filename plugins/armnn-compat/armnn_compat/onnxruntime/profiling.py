"""`enable_profiling`: a file of trace events, as ONNX Runtime writes for Chrome's viewer."""

import json
import os
import threading
import time
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from armnn_core import Profile

_MAX_EVENTS = 1_000_000  # As in ONNX Runtime, so that a server's memory does not grow for ever.


class Profiler:
    def __init__(self, prefix: str) -> None:
        self.start_time_ns = time.time_ns()
        self._origin = time.perf_counter()
        self._name = f"{prefix}_{datetime.now().strftime('%Y-%m-%d_%H-%M-%S_%f')[:-3]}.json"
        self._path = Path(self._name).absolute()
        self._events: list[dict[str, Any]] = []

    def note_load(self) -> None:
        self._note("Session", "session_initialization", 0, time.perf_counter() - self._origin)

    def note_run(self, profile: "Profile") -> None:
        """For a run that has just ended. A step of fused layers is one node."""
        start = time.perf_counter() - self._origin - profile.duration
        for index, event in enumerate(profile.events):
            self._note(
                "Node",
                f"{event.names[0]}_kernel_time",
                start + event.start,
                event.duration,
                op_name="+".join(event.types),
                provider=str(event.backend),
                node_index=str(index),
            )
        self._note("Session", "model_run", start, profile.duration)

    def write(self) -> str:
        self._path.write_text("[\n" + ",\n".join(map(json.dumps, self._events)) + "\n]\n")
        return self._name

    def _note(self, category: str, name: str, start: float, duration: float, **args: str) -> None:
        if len(self._events) < _MAX_EVENTS:
            self._events.append(
                {
                    "cat": category,
                    "pid": os.getpid(),
                    "tid": threading.get_native_id(),
                    "dur": round(duration * 1e6),
                    "ts": round(start * 1e6),
                    "ph": "X",
                    "name": name,
                    "args": args,
                }
            )
