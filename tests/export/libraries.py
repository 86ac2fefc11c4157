"""Exported libraries, called through ctypes or built into C programs."""

import ctypes
import platform
import shutil
import subprocess
import sys

import numpy as np
import pytest

from armnn_tools.export import export
from armnn_tools.export.interface import Status
from tests.support.models import unavailable

STRICT = ["-Wall", "-Wextra", "-Werror", "-pedantic"]
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="libraries are for Linux")


def tool(name):
    return shutil.which(name) or unavailable(f"{name} is not installed")


def arm_compiler():
    return tool("gcc" if platform.machine() == "aarch64" else "aarch64-linux-gnu-gcc")


def build(source, *folders, compiler="gcc", flags=("-std=c99",)):
    """A program, in the first of the exported folders that it is linked with."""
    program = folders[0] / source.stem
    archives = [path for folder in folders for path in folder.glob("lib*.a")]
    command = [tool(compiler), *STRICT, *flags, *(f"-I{x}" for x in folders), source, "-x", "none"]
    subprocess.run([*command, *archives, "-lm", "-lpthread", "-o", program], check=True)
    return program


def run_runner(folder, arrays, before=()):
    """The outputs that the built runner writes."""
    paths = [folder / f"input{index}.npy" for index in range(len(arrays))]
    for path, array in zip(paths, arrays):
        np.save(path, array)
    said = subprocess.check_output([*before, folder / "runner", *paths, folder / "out"], text=True)
    assert " ms a run" in said
    return [np.load(folder / f"out/{i}.npy") for i in range(len(list(folder.glob("out/*"))))]


def assert_same_bits(actual, expected):
    assert [(x.dtype, x.shape) for x in actual] == [(x.dtype, x.shape) for x in expected]
    for ours, theirs in zip(actual, expected):
        np.testing.assert_array_equal(ours, theirs)
        assert ours.tobytes() == theirs.tobytes()


class Tensor(ctypes.Structure):
    _fields_ = (("data", ctypes.c_void_p), ("size", ctypes.c_size_t), ("shape", ctypes.c_int64 * 8))


class Failure(Exception):
    def __init__(self, status, message):
        super().__init__(f"{Status(status).name}: {message}")


class Native:
    """An instance of a model that is exported as a shared library. Its arena starts as rubbish."""

    GUARD = 512

    def __init__(self, model, folder, *, threads=1, **options):
        tool("cc")
        self.exported = export(model, folder, name="m", threads=threads, shared=True, **options)
        self._library = ctypes.CDLL(folder / "libarmnn_m.so")
        self._library.armnn_m_error.restype = ctypes.c_char_p
        self._arena = np.full(self.exported.arena_bytes + self.GUARD, 0xFF, np.uint8)
        chosen = np.array([threads, self._arena.ctypes.data, self.exported.arena_bytes])
        self._instance = ctypes.c_void_p()
        assert self._library.armnn_m_create(ctypes.byref(self._instance), chosen.ctypes) == 0

    def run(self, *arrays, room=None):
        ports = self.exported.outputs
        sizes = [x.max_size if room is None else room for x in ports]
        spaces = [np.full(size + self.GUARD, 0xFF, np.uint8) for size in sizes]
        arrays = [np.array(x, order="C") for x in arrays]
        inputs = (Tensor * len(arrays))(*((x.ctypes.data, x.nbytes, x.shape) for x in arrays))
        outputs = (Tensor * len(ports))(*((x.ctypes.data, n) for x, n in zip(spaces, sizes)))
        status = self._library.armnn_m_run(self._instance, inputs, outputs)
        assert all((x[-self.GUARD :] == 0xFF).all() for x in (*spaces, self._arena))
        if status:
            raise Failure(status, self._library.armnn_m_error(self._instance).decode())
        return [
            np.ndarray(tensor.shape[: len(port.sizes)], port.info.dtype, space)
            for space, tensor, port in zip(spaces, outputs, ports)
        ]

    def reset_state(self):
        self._library.armnn_m_reset(self._instance)

    def __del__(self):
        if hasattr(self, "_instance"):
            self._library.armnn_m_destroy(self._instance)
