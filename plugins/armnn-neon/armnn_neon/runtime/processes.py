"""Other Python processes, which compile kernels."""

import os
import subprocess
import sys
from pathlib import Path

from armnn_core.backend import machine

_MEMORY_PER_PROCESS = 2**29  # Several times what one needs: the model must fit too.


_ONE_THREAD = {"OPENBLAS_NUM_THREADS": "1"}  # Or importing NumPy would keep every core busy.


def start_python(module: str) -> "subprocess.Popen[bytes]":
    """A process that calls a module's `serve`, and talks through its standard input and output."""
    return subprocess.Popen(
        [sys.executable, "-P", "-c", f"import {module}; {module}.serve()"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path)), **_ONE_THREAD},
        creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
    )


def affordable_processes() -> int:
    """In a frozen or embedding program, `sys.executable` would start that program again."""
    is_python = Path(sys.executable or "").name.lower().startswith("python")
    if getattr(sys, "frozen", False) or not is_python:
        return 0
    return machine.memory() // _MEMORY_PER_PROCESS - 1
