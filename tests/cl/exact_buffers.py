"""A pytest plugin for runs under Oclgrind, which cannot see an overrun inside an arena."""

import pyopencl as cl
import pytest

from armnn_cl import workload
from armnn_cl.binding import Region


def place_apart(device, steps):
    """Give each storage a buffer of its exact size."""
    assert device.handle.platform.name == "Oclgrind"
    flags = cl.mem_flags.READ_WRITE
    return {
        storage: Region(storage.constant or cl.Buffer(device.context, flags, max(storage.size, 1)))
        for storage in {storage for step in steps for storage in step}
    }


@pytest.fixture(autouse=True)
def exact_buffers(monkeypatch):
    monkeypatch.setattr(workload, "place", place_apart)
