"""Runs Windows' Python under Wine, on this checkout, with the arguments given.

    python tests/platforms/wine.py -m pytest tests/neon/test_conformance.py

It needs Wine and micromamba. The first run puts conda-forge's Python for Windows, the Windows
wheels of what the tests import, and our own distributions into the cache folder.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

from armnn_core.backend import cache_directory

PROJECT = Path(__file__).resolve().parents[2]
PYTHON = "3.11"
OURS = [
    PROJECT,
    *(PROJECT / "plugins" / f"armnn-{x}" for x in ("ref", "neon", "tflite", "onnx", "tools")),
]
WHEELS = (
    *(
        "numba",
        "llvmlite",
        "numpy",
        "packaging",
        "onnx",
        "tflite",
        "google-re2",
        "importlib-metadata",
    ),
    *("pillow", "psutil", "rich", "soundfile", "soxr", "pytest", "hypothesis"),
)
PIP = [sys.executable, "-m", "pip", "-q"]


def windows_path(path):
    return "Z:" + str(path).replace("/", "\\")


def wine(root, *arguments, **settings):
    python = root / "python"
    environment = os.environ | {
        "WINEPREFIX": str(root / "prefix"),
        "WINEDEBUG": "-all",
        "WINEPATH": ";".join(windows_path(python / x) for x in ("", "Library/bin", "Scripts")),
        # Wine's own C runtime lacks functions that NumPy calls.
        "WINEDLLOVERRIDES": "ucrtbase,msvcp140,vcruntime140,vcruntime140_1=n,b;mscoree,mshtml=",
        "PYTHONPATH": "",
    }
    for name in "ARMNN_CACHE_DIR", "XDG_CACHE_HOME", "VIRTUAL_ENV":
        environment.pop(name, None)
    # Windows' Python cannot use a Unix file or socket as a standard stream, but it can a pipe.
    streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(["wine", *arguments], env=environment | settings, **streams) as process:
        process.stdin.close()
        while text := process.stdout.read1():
            os.write(sys.stdout.fileno(), text)
    return process.returncode


def install_python(root):
    shutil.rmtree(root, ignore_errors=True)
    root.mkdir(parents=True)
    conda = ["micromamba", "create", "-qy", "--platform=win-64", "--channel=conda-forge"]
    subprocess.run([*conda, f"--prefix={root / 'python'}", f"python={PYTHON}"], check=True)
    assert wine(root, "winecfg", "-v", "win10") == 0


def install_wheels(root, pinned):
    with tempfile.TemporaryDirectory() as wheels:
        target = ["--platform=win_amd64", f"--python-version={PYTHON}", "--only-binary=:all:"]
        # pip reads markers for this system, and so misses what only Windows needs.
        wanted = [*pinned, "colorama", "pip"]
        subprocess.run([*PIP, "download", f"--dest={wheels}", *target, *wanted], check=True)
        build = [*PIP, "wheel", "--no-deps", f"--wheel-dir={wheels}", *OURS]
        subprocess.run(build, env=os.environ | {"ARMNN_NEON_PLATFORM": "win_amd64"}, check=True)
        (pip,) = Path(wheels).glob("pip-*.whl")
        command = ["python", "-m", "pip", "--isolated", "install", "-q", "--no-index"]
        command += [windows_path(path) for path in Path(wheels).glob("*.whl")]
        assert wine(root, *command, "--no-compile", PYTHONPATH=windows_path(pip)) == 0


def prepared_root():
    # Later versions of Typer import a library that needs a DLL which Wine 8 lacks.
    pinned = [*(f"{name}=={version(name)}" for name in WHEELS), "typer==0.20.0"]
    root = cache_directory() / f"windows-python{PYTHON}"
    installed = root / "installed.txt"
    if not installed.exists():
        install_python(root)
    if not installed.exists() or installed.read_text().split() != pinned:
        install_wheels(root, pinned)
        installed.write_text("\n".join(pinned))
    return root


def main():
    # The installed distributions give the entry points and armnn.exe; the checkout gives the code.
    settings = {"PYTHONPATH": ";".join(map(windows_path, OURS))}
    if models := os.environ.get("ARMNN_TEST_MODELS"):
        settings["ARMNN_TEST_MODELS"] = windows_path(Path(models).resolve())
    return wine(prepared_root(), "python", *sys.argv[1:], **settings)


if __name__ == "__main__":
    sys.exit(main())
