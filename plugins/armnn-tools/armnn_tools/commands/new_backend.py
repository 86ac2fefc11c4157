"""`armnn new-backend`: a plugin project, from the files in `template`."""

import re
import shlex
from importlib import resources
from pathlib import Path
from string import Template

from .. import terminal
from ..report import CommandError, Document, Report

_FILES = {
    "pyproject.toml": "pyproject.toml",
    "README.md": "README.md",
    ".gitignore": "gitignore",
    "$package/__init__.py": "plugin.py",
    "$package/backend.py": "backend.py",
    "tests/test_backend.py": "test_backend.py",
}
_TAKEN_IDS = ("CpuRef", "CpuAcc", "GpuAcc", "Unknown")
_TAKEN_NAMES = (
    *("bundle", "core", "ref", "neon", "cl", "tflite", "onnx", "torch"),
    *("compat", "pyarmnn", "tools"),
)


def write_project(backend_id: str, directory: Path | None) -> Report:
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9]*([-_][A-Za-z0-9]+)*", backend_id):
        raise CommandError(
            f'"{backend_id}" cannot name a backend; use ASCII letters and digits, as in MyNpu'
        )
    words = re.split(r"[-_]|(?<=[a-z0-9])(?=[A-Z])", backend_id)
    name = "-".join(words).lower()
    if backend_id in _TAKEN_IDS or name in _TAKEN_NAMES:
        raise CommandError(f'"{backend_id}" is a name that Arm NN uses; choose another')
    fields = {
        "id": backend_id,
        "distribution": f"armnn-{name}",
        "package": f"armnn_{name.replace('-', '_')}",
    }
    directory = directory or Path(fields["distribution"])
    if directory.exists() and any(directory.iterdir()):
        raise CommandError(f"{directory} is not empty; choose another place with --directory")

    written = []
    for target, source in _FILES.items():
        template = resources.files("armnn_tools") / "template" / f"{source}.in"
        path = directory / Template(target).substitute(fields)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(Template(template.read_text("utf-8")).substitute(fields), "utf-8")
        written.append(str(path))
    return Report({**fields, "directory": str(directory.absolute()), "files": written}, _show)


def _show(document: Document) -> None:
    for file in document["files"]:
        terminal.say(f"Wrote {file}")
    terminal.say("Next:")
    terminal.say(f"  pip install -e {shlex.quote(document['directory'])}")
    terminal.say(f"  armnn check {document['id']}")
