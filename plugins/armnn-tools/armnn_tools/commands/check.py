"""`armnn check`: the conformance kit, from the command line."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import partial

from .. import conformance, terminal
from ..loading import REFERENCE, start_runtime
from ..options import RuntimeOptions
from ..report import CommandError, Document, Exit, Report

_STATUSES = ("passed", "failed", "declined")


def run_kit(
    backend: str, options: RuntimeOptions, filters: Sequence[str], *, list_declined: bool
) -> Report:
    cases = [x for x in conformance.CASES if not filters or any(y in x.name for y in filters)]
    if not cases:
        raise CommandError(
            f'no case has "{filters[0]}" in its name; they are like "{conformance.CASES[0]}"'
        )
    with (
        start_runtime(options, [backend, REFERENCE]) as runtime,
        terminal.progress("Checking", len(cases)) as advance,
    ):
        report = conformance.check_backend(backend, runtime, lambda _: advance(), cases=cases)
        tolerance = runtime.device_spec.get_backend(backend).integer_tolerance
    taken = [x.case for x in report.results if x.status != "declined"]
    document = {
        "backend": backend,
        "ok": report.ok,
        "integer_tolerance": tolerance,
        "passed": report.passed,
        "failed": report.failed,
        "declined": report.declined,
        "problems": report.problems,
        "untested": sorted(set(map(_subject, cases)) - set(map(_subject, taken))),
        "left_out": len(conformance.CASES) - len(cases),
        "cases": [
            {"name": result.case.name, "status": result.status, "detail": result.detail}
            for result in report.results
        ],
    }
    show = partial(_show, listed=("declined", "failed") if list_declined else ("failed",))
    return Report(document, show, Exit.OK if report.ok else Exit.FAULT_FOUND)


def _subject(case: conformance.Case) -> str:
    return case.name.partition("/")[0]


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
    if document["untested"]:
        terminal.say(f"Not tested, as it took no case of them: {', '.join(document['untested'])}")
    totals = ", ".join(f"{document[status]} {status}" for status in _STATUSES)
    totals += f", {document['left_out']} left out by -k" if document["left_out"] else ""
    terminal.say(f"{document['backend']} {_verdict(document)}: {totals}")


def _verdict(document: Document) -> str:
    if document["ok"]:
        return "conforms, within one step" if document["integer_tolerance"] else "conforms"
    return "does not conform" if document["passed"] or document["failed"] else "claims no case"
