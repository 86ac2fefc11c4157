"""Runs pytest on an emulated 64-bit Arm processor, from Debian on x86.

    python tests/neon/emulated.py [--kernels wheel] cortex-a76 tests/neon/test_conformance.py

It needs qemu-user-static. The first run unpacks Debian's Python for arm64, and the aarch64 wheels
of what the tests import, into the cache folder. Emulation says nothing about speed.
"""

import argparse
import fcntl
import hashlib
import os
import shutil
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

from armnn_core.backend import cache_directory
from armnn_neon.compiler import shipping

PROJECT = Path(__file__).resolve().parents[2]
# For each of qemu's processors, a part number and features for /proc/cpuinfo. That of `max` is the
# Neoverse V1's.
PROCESSORS = {
    "cortex-a53": ("0xd03", "fp asimd"),
    "cortex-a76": ("0xd0b", "fp asimd asimdhp asimddp"),
    "neoverse-v1": ("0xd40", "fp asimd asimdhp asimddp i8mm bf16"),  # Debian's qemu lacks it.
    "max": ("0xd40", "fp asimd asimdhp asimddp i8mm bf16"),
}
PYTHON = "3.11"
DEBIAN_PACKAGES = [
    *(f"python{PYTHON}-minimal", f"libpython{PYTHON}-minimal", f"libpython{PYTHON}-stdlib"),
    *("libc6", "libgcc-s1", "libstdc++6", "libgomp1", "libffi8", "libuuid1", "libexpat1"),
    *("libssl3", "zlib1g", "libbz2-1.0", "liblzma5", "libsqlite3-0"),
]
WHEELS = ("numba", "llvmlite", "numpy", "pytest", "hypothesis", "packaging", "importlib-metadata")
MODEL_WHEELS = ("ai-edge-litert", "flatbuffers", "pillow", "tflite")
"""What a test of real models needs. It does without the packages that these depend on."""
PLUGINS = ("armnn-neon", "armnn-ref", "armnn-tflite", "armnn-tools")
LOOSE_PLUGINS = ("armnn-neon/armnn_neon", "armnn-ref/armnn_ref")
KERNELS = """Who compiles them: the `host`, as tests ask for them; the host, which first builds the
general ones as for a `wheel`; or the `emulated` Numba, which is slow."""


def unpack_debian(root):
    downloads, lists = root / "downloads", root / "lists"
    for folder in downloads, lists / "partial":
        folder.mkdir(parents=True)
    apt = ["apt-get", "-qq", "-oAPT::Architecture=arm64", "-oAPT::Architectures=arm64"]
    apt += [f"-oDir::State::Lists={lists}", f"-oDir::Cache={downloads}"]
    subprocess.run([*apt, "update"], check=True)
    subprocess.run([*apt, "download", *DEBIAN_PACKAGES], cwd=downloads, check=True)
    for package in downloads.glob("*.deb"):
        subprocess.run(["dpkg-deb", "--extract", package, root], check=True)
    for folder in downloads, lists:
        shutil.rmtree(folder)


def install_wheels(folder, names, *options):
    platforms = [f"--platform=manylinux_2_{minor}_aarch64" for minor in (17, 27, 28)]
    pinned = [f"{name}=={version(name)}" for name in names]
    pip = [sys.executable, "-m", "pip", "install", "-q", "--only-binary=:all:"]
    target = [f"--python-version={PYTHON}", f"--target={folder}", *options]
    subprocess.run([*pip, *platforms, *target, *pinned], check=True)


def made_once(folder, make, stamp=""):
    """`folder`, as `make` fills it for this `stamp`. Other processes that want it wait."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with folder.with_name(f"{folder.name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (mark := folder / "complete").exists() or mark.read_text() != stamp:
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            make(folder)
            mark.write_text(stamp)
    return folder


def prepared_root():
    def make(root):
        unpack_debian(root)
        install_wheels(root / "wheels", WHEELS)

    return made_once(cache_directory() / f"aarch64-numba-{version('numba')}", make)


def model_wheels(root):
    stamp = " ".join(f"{name}=={version(name)}" for name in MODEL_WHEELS)
    return made_once(root / "models", lambda x: install_wheels(x, MODEL_WHEELS, "--no-deps"), stamp)


def wheel_kernels(root):
    """The folder of general kernels that a wheel for AArch64 would have."""
    sources = sorted(Path(shipping.__file__).parents[1].rglob("*.py"))
    stamp = hashlib.sha256(b"".join(x.read_bytes() for x in sources)).hexdigest()
    targets = list(shipping.processors("linux", "aarch64"))
    return made_once(root / "kernels", lambda folder: shipping.build(folder, targets), stamp)


def board(root, processor):
    """A folder whose files qemu shows in place of the host's, which would describe an x86."""
    folder = root / "boards" / processor
    (folder / "proc").mkdir(parents=True, exist_ok=True)
    part, features = PROCESSORS[processor]
    lines = ["processor\t: 0", f"Features\t: {features}", "CPU implementer\t: 0x41"]
    (folder / "proc/cpuinfo").write_text("\n".join([*lines, f"CPU part\t: {part}", ""]))
    for name in "lib", "usr":
        if not (folder / name).exists():
            (folder / name).symlink_to(root / name)
    return folder


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    choices = "host", "wheel", "emulated"
    parser.add_argument("--kernels", choices=choices, default="host", help=KERNELS)
    parser.add_argument("processor", choices=PROCESSORS)
    parser.add_argument("pytest_arguments", nargs=argparse.REMAINDER)
    arguments, root = parser.parse_args(), prepared_root()
    sources = [PROJECT, *(PROJECT / "plugins" / name for name in PLUGINS)]
    backends = [PROJECT / "plugins" / package / "__init__.py" for package in LOOSE_PLUGINS]
    environment = {
        **os.environ,
        "ARMNN_DYNAMIC_BACKENDS_PATH": os.pathsep.join(map(str, backends)),
        "CI": "1",  # An unavailable backend then fails its tests instead of skipping them.
        "HOST_PYTHON": sys.executable,
        "HOST_PYTHONPATH": os.pathsep.join(map(str, sources)),
        "WHEEL_KERNELS": str(wheel_kernels(root)) if arguments.kernels == "wheel" else "",
        "PYTHONHOME": str(root / "usr"),
        "PYTHONPATH": os.pathsep.join(map(str, [root / "wheels", model_wheels(root), *sources])),
    }
    # Pointer authentication is very slow to emulate.
    cpu = {"max": "max,pauth=off"}.get(arguments.processor, arguments.processor)
    qemu = ["qemu-aarch64-static", "-cpu", cpu, "-L", board(root, arguments.processor)]
    pytest = [root / f"usr/bin/python{PYTHON}", "-m", "pytest", "-p", "no:cacheprovider"]
    if arguments.kernels != "emulated":
        pytest += ["-p", "tests.neon.cross_compiler"]
    return subprocess.call([*qemu, *pytest, *arguments.pytest_arguments], env=environment)


if __name__ == "__main__":
    sys.exit(main())
