"""`armnn check`: the conformance kit, from the command line."""

from collections import Counter, defaultdict
from functools import partial

from .. import conformance, terminal
from ..loading import REFERENCE, start_runtime
from ..options import RuntimeOptions
from ..report import Document, Exit, Report

_STATUSES = ("passed", "failed", "declined")


def run_kit(backend: str, options: RuntimeOptions, *, list_declined: bool) -> Report:
    with (
        start_runtime(options, [backend, REFERENCE]) as runtime,
        terminal.progress("Checking", len(conformance.CASES)) as advance,
    ):
        report = conformance.check_backend(backend, runtime, lambda _: advance())
        tolerance = runtime.device_spec.get_backend(backend).integer_tolerance
    document = {
        "backend": backend,
        "ok": report.ok,
        "integer_tolerance": tolerance,
        "passed": report.passed,
        "failed": report.failed,
        "declined": report.declined,
        "problems": report.problems,
        "cases": [
            {"name": result.case.name, "status": result.status, "detail": result.detail}
            for result in report.results
        ],
    }
    show = partial(_show, listed=("declined", "failed") if list_declined else ("failed",))
    return Report(document, show, Exit.OK if report.ok else Exit.FAULT_FOUND)


def _show(document: Document, listed: tuple[str, ...]) -> None:
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for case in document["cases"]:
        counts[case["name"].partition("/")[0]][case["status"]] += 1
    rows = [
        (layer_type, *(count[status] for status in _STATUSES))
        for layer_type, count in counts.items()
        if count["passed"] or count["failed"]
    ]
    if rows:
        terminal.table(["Layer", *(f">{status.title()}" for status in _STATUSES)], rows)
        terminal.say()
    for status in listed:
        for case in document["cases"]:
            if case["status"] == status:
                terminal.say(f"{status.upper()} {case['name']}: {case['detail']}")
    for problem in document["problems"]:
        terminal.say(f"CONTRACT {problem}")
    totals = ", ".join(f"{document[status]} {status}" for status in _STATUSES)
    terminal.say(f"{document['backend']} {_verdict(document)}: {totals}")


def _verdict(document: Document) -> str:
    if document["ok"]:
        return "conforms, within one step" if document["integer_tolerance"] else "conforms"
    return "does not conform" if document["passed"] or document["failed"] else "claims no case"
