"""`export`: a model as a native library, for a program with no Python."""

from __future__ import annotations

import os
import shlex
import subprocess
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from armnn_core import InvalidArgumentException, Limits, RuntimeException
from armnn_core.plugins.options import CompileOptions, CreationOptions
from armnn_neon.runtime.cores import thread_count
from armnn_neon.runtime.records import MAX_THREADS
from armnn_neon.runtime.target import targeting

from .elf import RODATA, TEXT, write_library
from .files import identifier, sources
from .interface import Port
from .library import build_library
from .planning import plan
from .targets import processor_named

__all__ = ["Exported", "export"]

_THREADS_OF_A_BOARD = 4


@dataclass(frozen=True)
class Exported:
    """What `export` has written."""

    name: str
    target: str
    threads: int
    files: list[Path]
    inputs: list[Port]
    outputs: list[Port]
    code_bytes: int
    data_bytes: int
    arena_bytes: int


def export(
    model: Any,
    folder: str | os.PathLike[str],
    *,
    name: str | None = None,
    target: str = "host",
    threads: int | None = None,
    max_sizes: Mapping[str, int] | None = None,
    max_size: int | None = None,
    shared: bool = False,
    linker: str | None = None,
    input_shapes: Mapping[str, Sequence[int | None]] | None = None,
    outputs: str | Iterable[str] | None = None,
    last_position: str | Iterable[str] = (),
    signature: str | None = None,
    state: Mapping[str, str] | str | None = None,
    limits: Limits | None = None,
    options: Mapping[str, Any] | None = None,
) -> Exported:
    """Write a model file, its bytes or a Network as a C header, a library and a CMake package.

    `max_sizes` has the maxima of open sizes, by the file's names or as "input:axis", and `max_size`
    is that of the others. `shared` also has `linker` make a shared library. `options` are CpuAcc's,
    and the rest are those of `load`. If it fails, it writes nothing.
    """
    processor, maxima = processor_named(target), dict(max_sizes or {})
    if threads is None:
        threads = thread_count(None) if target.lower() == "host" else _THREADS_OF_A_BOARD
    if not 1 <= threads <= MAX_THREADS:
        raise InvalidArgumentException(f"threads is {threads}; it can be 1 to {MAX_THREADS}")
    for size in (*maxima.values(), *([] if max_size is None else [max_size])):
        if not isinstance(size, int) or not 1 <= size < 2**31:
            raise InvalidArgumentException(f"a maximum must be from 1 to 2**31 - 1, not {size!r}")
    stem = Path(model).stem if isinstance(model, str | os.PathLike) else "model"
    name = identifier(name or stem)
    creation = CreationOptions(
        backends=["CpuAcc"], threads=threads, backend_options={"CpuAcc": options or {}}
    )
    compiling = CompileOptions(
        input_shapes=input_shapes or {},
        last_position=_names(last_position),
        outputs=_names(outputs or ()) or None,
        signature=signature,
        limits=limits,
        state=state or {},
        precision="fp32",
        hints={},
        debug=None,
        placement="estimated",
        parser_options={},
    )
    with targeting(processor):
        library = build_library(plan(model, creation, compiling, maxima, max_size), f"armnn_{name}")
    Path(folder).mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder) as draft:
        with (archive := Path(draft, f"libarmnn_{name}.a").absolute()).open("wb") as file:
            write_library(file, processor.family, library.sections)
        for file_name, text in sources(library, name, processor.name, threads).items():
            Path(draft, file_name).write_text(text, newline="\n")
        if shared or linker:
            _link(archive, linker or os.environ.get("CC") or "cc")
        files = [path.replace(Path(folder, path.name)) for path in sorted(Path(draft).iterdir())]
    sizes = library.sections[TEXT].size, library.sections[RODATA].size, library.arena_bytes
    return Exported(name, processor.name, threads, files, library.inputs, library.outputs, *sizes)


def _names(given: str | Iterable[str]) -> tuple[str, ...]:
    return (given,) if isinstance(given, str) else tuple(given)


def _link(archive: Path, linker: str) -> None:
    """`linker` is a C compiler's command, which knows where the target's C library is."""
    shared = archive.with_suffix(".so")
    whole = ["-Wl,--whole-archive", str(archive), "-Wl,--no-whole-archive"]
    command = [*shlex.split(linker, posix=os.name == "posix"), "-shared", "-o", str(shared), *whole]
    command += [f"-Wl,-soname,{shared.name}", "-lm", "-lpthread"]
    try:
        done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    except OSError as error:
        problem = error.strerror
    else:
        if done.returncode == 0:
            return
        problem = done.stderr.strip()
    raise RuntimeException(
        f'"{linker}" cannot link the shared library ({problem}); '
        "name a C compiler for the target with --linker"
    )
