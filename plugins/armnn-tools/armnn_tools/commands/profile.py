"""`armnn profile`: the time of each step, as a table and as a Chrome trace."""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from armnn_core import Profile, ProfileEvent

from .. import terminal
from ..inputs.generated import Trial
from ..loading import Loader, backend_list
from ..options import InputOptions
from ..report import Document, Report


def measure(
    loader: Loader,
    compute: Sequence[str] | None,
    files: Sequence[Path],
    inputs: InputOptions,
    runs: int,
) -> Profile:
    """The run of median duration, after one to warm up."""
    with loader.load(backend_list(compute)) as model:
        trial, profiles = Trial(model, loader, files, inputs), []
        for _ in range(1 + runs):
            with trial.running():
                profiles.append(replace(model.profile(trial.inputs), outputs={}))
    return sorted(profiles[1:], key=lambda profile: profile.duration)[runs // 2]


def profile_report(profile: Profile, top: int | None, trace: Path | None) -> Report:
    if trace:
        trace.write_text(json.dumps(_chrome_trace(profile)), encoding="utf-8")
    by_type: dict[tuple[str, str], list[float]] = defaultdict(list)
    for event in profile.events:
        by_type[event.types[0], event.backend].append(event.duration)
    totals = [
        {"type": type, "backend": backend, "steps": len(times), "duration_ms": 1e3 * sum(times)}
        for (type, backend), times in sorted(by_type.items(), key=lambda item: -sum(item[1]))
    ]
    shown = sorted(profile.events, key=lambda x: -x.duration)[:top] if top else profile.events
    document = {
        "duration_ms": 1e3 * profile.duration,
        "steps": list(map(_step, shown)),
        "by_type": totals,
    }
    return Report(document, _show)


def _step(event: ProfileEvent) -> Document:
    return {
        "names": event.names,
        "types": event.types,
        "backend": event.backend,
        "start_ms": 1e3 * event.start,
        "duration_ms": 1e3 * event.duration,
    }


def _chrome_trace(profile: Profile) -> Document:
    """The Trace Event format, in microseconds, with one track for each backend."""
    backends = dict.fromkeys(event.backend for event in profile.events)
    tracks = {backend: {"pid": 1, "tid": number} for number, backend in enumerate(backends, 1)}
    titles = [
        {"ph": "M", "name": "thread_name", "args": {"name": backend}, **track}
        for backend, track in tracks.items()
    ]
    slices = [
        {
            "ph": "X",
            "name": event.names[0],
            "cat": event.types[0],
            "ts": 1e6 * event.start,
            "dur": 1e6 * event.duration,
            "args": {"names": event.names, "types": event.types, "backend": event.backend},
            **tracks[event.backend],
        }
        for event in profile.events
    ]
    return {"traceEvents": [*titles, *slices], "displayTimeUnit": "ms"}


def _show(document: Document) -> None:
    total = sum(entry["duration_ms"] for entry in document["by_type"])

    def cost(entry: Document) -> tuple[str, str, str]:
        share = 100 * entry["duration_ms"] / (total or 1)
        return f"{entry['duration_ms']:.3f}", f"{share:.1f}", entry["backend"]

    terminal.table(
        [">ms", ">%", "Backend", "Layers", "Name"],
        [(*cost(x), "+".join(x["types"]), x["names"][0]) for x in document["steps"]],
    )
    terminal.say()
    terminal.table(
        [">ms", ">%", "Backend", "First layer", ">Steps"],
        [(*cost(x), x["type"], x["steps"]) for x in document["by_type"]],
    )
    terminal.say(
        f"The steps took {total:.3f} ms of the profiled run's {document['duration_ms']:.3f}."
    )
