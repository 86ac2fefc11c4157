"""A pytest plugin for an emulated Python, which has the host's Python compile its kernels.

Emulated, Numba takes over ten times as long. `emulated.py` loads the plugin, and names the host's
Python and the folder of a wheel's kernels, if it built them.
"""

import os
import pickle
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from armnn_neon.compiler import library, shipped
from armnn_neon.runtime import specialising
from armnn_neon.runtime.target import processor, targeting


@pytest.fixture(scope="session", autouse=True)
def _compiled_by_the_host():
    environment = {x: y for x, y in os.environ.items() if x != "PYTHONHOME"}
    environment["PYTHONPATH"] = os.environ["HOST_PYTHONPATH"]
    command = [os.environ["HOST_PYTHON"], "-m", __name__]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}

    def found(variants, cores):
        images = shipped.shipment(processor()).images
        missing = [x for x in variants if x.symbol not in images]
        pickle.dump((processor(), missing), host.stdin)
        host.stdin.flush()
        if isinstance(compiled := pickle.load(host.stdout), Exception):
            raise compiled
        return {x: images.get(x.symbol) for x in variants} | dict(zip(missing, compiled))

    with subprocess.Popen(command, env=environment, **pipes) as host:  # noqa: SIM117
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(library, "_found", found)
            # A model keeps its general kernels unless a test asks for the others.
            patch.setattr(specialising, "cached_image", lambda key: None)
            patch.setattr(specialising.COMPILER, "can_serve", lambda threads: False)
            if folder := os.environ.get("WHEEL_KERNELS"):
                patch.setattr(shipped, "FOLDER", Path(folder))
                shipped.shipment.cache_clear()
                assert shipped.shipment(processor()).images
            yield


def serve():
    """Answer each list of variants with their images, until the emulated Python ends."""
    while sys.stdin.buffer.peek():
        target, variants = pickle.load(sys.stdin.buffer)
        try:
            with targeting(replace(target, tuning="generic")):
                answer = library.images_of(variants)
        except Exception as error:
            answer = RuntimeError(str(error))
        pickle.dump(answer, sys.stdout.buffer)
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    serve()
