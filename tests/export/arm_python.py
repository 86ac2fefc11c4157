"""Runs models in Python on an emulated Arm processor. One process serves all of a core's tests.

It shares the kernel cache with the exporter, so it compiles little under emulation.
"""

import os
import pickle
import subprocess
import sys
import sysconfig
from importlib.metadata import version

import armnn_core as armnn

PARSER_WHEELS = ("onnx", "protobuf", "ml_dtypes", "google-re2")


def results_of(path, calls, options):
    """For each call, the outputs. State lasts from one to the next."""
    specialised = {"CpuAcc": {"kernels": "specialised"}}
    with armnn.load(
        path, backends=["CpuAcc"], backend_options=specialised, cache=False, **options
    ) as model:
        return [list(model.run(*arrays).values()) for arrays in calls]


class ArmPython:
    def __init__(self, emulator, core):
        from tests.neon import emulated

        root = emulated.prepared_root()
        parsers = root / f"onnx-{version('onnx')}"
        if not parsers.exists():
            emulated.install_wheels(parsers, PARSER_WHEELS, "--no-deps")
        # The host's packages come last, for those that are plain Python and for the entry points.
        own = [emulated.PROJECT, *(emulated.PROJECT / "plugins").glob("armnn-*")]
        paths = [root / "wheels", parsers, *own, sysconfig.get_path("purelib")]
        environment = {"PYTHONHOME": root / "usr", "PYTHONPATH": os.pathsep.join(map(str, paths))}
        python = root / f"usr/bin/python{emulated.PYTHON}"
        self._process = subprocess.Popen(
            [*emulator, "-L", emulated.board(root, core), python, "-P", __file__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | environment,
        )

    def results_of(self, *arguments):
        pickle.dump(arguments, self._process.stdin)
        self._process.stdin.flush()
        return pickle.load(self._process.stdout)

    def close(self):
        self._process.communicate()


if __name__ == "__main__":
    while sys.stdin.buffer.peek():
        pickle.dump(results_of(*pickle.load(sys.stdin.buffer)), sys.stdout.buffer)
        sys.stdout.buffer.flush()
