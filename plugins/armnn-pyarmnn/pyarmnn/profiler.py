"""The times of a network's runs, in PyArmNN's forms."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any, NamedTuple

from armnn_core import Profile

from .backing import Facade, backing

__all__ = ["IProfiler", "ProfilerData", "get_profiling_data"]

_FIRST_STEP_NUMBER = 3  # Arm NN numbers its events; 1 and 2 stand for the run.


class ProfilerData(NamedTuple):
    inference_data: dict[str, Any]
    per_workload_execution_data: dict[str, dict[str, Any]]


@dataclass
class _Step:
    backend: str
    layers: Sequence[str]
    microseconds: list[float] = field(default_factory=list)


@dataclass
class Times:
    """Of whole runs, and of their steps."""

    microseconds: list[float] = field(default_factory=list)
    steps: dict[str, _Step] = field(default_factory=dict)

    def record(self, profile: Profile) -> None:
        self.microseconds.append(1e6 * profile.duration)
        for number, event in enumerate(profile.events, _FIRST_STEP_NUMBER):
            key = f"{event.backend}{event.types[0]}Workload_Execute_#{number}"
            step = self.steps.setdefault(key, _Step(event.backend, event.names))
            step.microseconds.append(1e6 * event.duration)


class IProfiler(Facade[Times]):
    """While it is enabled, it gathers one time for each run, and one for each step of it."""

    def __init__(self) -> None:
        self._enabled = False
        super().__init__(Times())

    def EnableProfiling(self, enableProfiling: bool) -> None:
        self._enabled = bool(enableProfiling)

    def IsProfilingEnabled(self) -> bool:
        return self._enabled

    def as_json(self) -> str:
        steps = {
            key: _event(key.rpartition("#")[2], step.microseconds)
            for key, step in self._backing.steps.items()
        }
        execution = {"Execute_#2": _event("2", self._backing.microseconds) | steps}
        inference = _event("1", self._backing.microseconds) | execution
        return json.dumps({"ArmNN": {"inference_measurements_#1": inference}}, indent="\t")

    def event_log(self) -> str:
        """A line for each step, with its times over all runs."""
        timed = {"Execute": self._backing.microseconds} if self._backing.microseconds else {}
        timed |= {
            f"{key} {list(x.layers)!a}": x.microseconds for key, x in self._backing.steps.items()
        }
        rows = (
            f"{name} | {fmean(x):.1f} | {min(x):.1f} | {max(x):.1f} | {sum(x):.1f} | {len(x)}"
            for name, x in timed.items()
        )
        heading = "Event Stats - Name | Avg (us) | Min (us) | Max (us) | Total (us) | Count"
        return "\n".join([heading, *rows, ""])


def get_profiling_data(profiler: IProfiler) -> ProfilerData:
    return ProfilerData(
        _times(backing(profiler).microseconds),
        {
            key: _times(x.microseconds) | {"backend": x.backend}
            for key, x in backing(profiler).steps.items()
        },
    )


def _times(microseconds: Sequence[float]) -> dict[str, Any]:
    return {"time_unit": "us", "execution_time": list(microseconds)}


def _event(number: str, microseconds: Sequence[float]) -> dict[str, Any]:
    measurement = {"type": "Measurement", "raw": microseconds, "unit": "us"}
    return {"type": "Event", f"Wall clock time_#{number}": measurement}
