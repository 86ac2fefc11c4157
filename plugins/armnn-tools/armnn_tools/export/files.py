"""The files beside the library: its header, its CMake package and a program that runs it."""

import re
from collections.abc import Sequence
from importlib.resources import files
from string import Template

from .interface import DTYPES, MAX_RANK, Port
from .library import Library

_FILES = {
    "header.h.in": "armnn_{}.h",
    "config.cmake.in": "armnn_{}-config.cmake",
    "runner.c.in": "runner.c",
}


class _Template(Template):
    delimiter = "@"


def identifier(text: str) -> str:
    """A name for C, CMake and any file system."""
    return re.sub(r"[^a-z0-9]+", "_", text.lower()).strip("_")[:64] or "model"


def sources(library: Library, name: str, target: str, threads: int) -> dict[str, str]:
    """The text of each file, by its name."""
    values = {
        "name": name,
        "model": f"armnn_{name}",
        "MODEL": f"ARMNN_{name.upper()}",
        "target": target,
        "threads": threads,
        "arena_size": library.arena_bytes,
        "max_rank": MAX_RANK,
        "dtypes": ",\n".join(f"    ARMNN_{x.upper()}" for x in DTYPES),
        "input_count": len(library.inputs),
        "output_count": len(library.outputs),
        "inputs": _listed(library.inputs),
        "outputs": _listed(library.outputs),
    }
    folder = files(__package__) / "templates"
    return {
        file.format(name): _Template((folder / template).read_text()).substitute(values)
        for template, file in _FILES.items()
    }


def _listed(ports: Sequence[Port]) -> str:
    """Lines of a C comment. The library has the exact names."""
    lines = []
    for index, port in enumerate(ports):
        shape = ", ".join(
            f"{x}" if x >= 0 else f"<= {y}" for x, y in zip(port.shape, port.max_shape)
        )
        name = re.sub(r"[^\w .:/-]", "_", port.name[:64], flags=re.ASCII)
        lines.append(f'\n *   {index}: "{name}", {port.info.dtype.name} [{shape}]')
    return "".join(lines)
