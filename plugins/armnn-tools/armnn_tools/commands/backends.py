"""`armnn backends`: every plugin that was seen, and the bundled ones that were not."""

import logging

from armnn_core import BackendReport

from .. import terminal
from ..loading import start_runtime
from ..options import RuntimeOptions
from ..report import Document, Exit, Report

BUNDLED = {"CpuRef": "armnn-ref", "CpuAcc": "armnn-neon", "GpuAcc": "armnn-cl"}


def list_backends(options: RuntimeOptions) -> Report:
    logger = logging.getLogger("armnn")
    logger.addFilter(_is_not_in_the_list)
    try:
        runtime = start_runtime(options)
    finally:
        logger.removeFilter(_is_not_in_the_list)
    with runtime:
        spec, reports = runtime.device_spec, runtime.backend_reports
        usable = {report.id: report for report in reports if report.available}
        rows = [
            _row(usable[id]) | {"priority": spec.get_backend(id).get_priority()}
            for id in spec.supported_backends
        ]
    rows += [_row(report) for report in reports if not report.available]
    missing = [
        {"id": id, "advice": f"pip install ./plugins/{distribution}, in a clone of the project"}
        for id, distribution in BUNDLED.items()
        if id not in {report.id for report in reports}
    ]
    document = {"backends": rows, "not_installed": missing}
    return Report(document, _show, Exit.OK if usable else Exit.FAULT_FOUND)


def _is_not_in_the_list(warning: logging.LogRecord) -> bool:
    return " is left out: " not in warning.getMessage()


def _row(report: BackendReport) -> Document:
    return {
        "id": report.id,
        "origin": report.origin,
        "api_version": report.version and str(report.version),
        "available": report.available,
        "priority": None,
        "device": report.device,
        "reason": report.reason,
        "options": {
            name: {"type": x.kind.__name__, "default": x.default, "description": x.description}
            for name, x in report.options.items()
        },
    }


def _show(document: Document) -> None:
    terminal.table(
        ["Backend", ">Priority", "Origin", "API", "Device"],
        [
            (x["id"], x["priority"], x["origin"], x["api_version"], x["device"])
            for x in document["backends"]
            if x["available"]
        ],
    )
    options = [
        (f"{x['id']}.{name}", option["type"], repr(option["default"]), option["description"])
        for x in document["backends"]
        for name, option in x["options"].items()
    ]
    if options:
        terminal.say()
        terminal.table(["Option", "Type", "Default", ""], options)
    for x in document["backends"]:
        if not x["available"]:
            terminal.say(f"{x['id']} ({x['origin']}) is unusable: {x['reason']}")
    for x in document["not_installed"]:
        terminal.say(f"{x['id']} is not installed: {x['advice']}")
