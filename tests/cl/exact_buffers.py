"""A pytest plugin for runs under Oclgrind, which cannot see an overrun inside an arena."""

import pyopencl as cl
import pytest

from armnn_cl.compiler import linking
from armnn_cl.compiler.arena import Layout
from armnn_cl.compiler.launch import Region
from armnn_cl.compiler.records import Record
from armnn_cl.runtime.device import open_device


def place_apart(steps, inputs, outputs, caches):
    """Give each storage a buffer of its exact size, which must not be open."""
    device = open_device()
    assert device.handle.platform.name == "Oclgrind"
    queue = cl.CommandQueue(device.context)

    def exact(storage):
        memory = cl.Buffer(device.context, cl.mem_flags.READ_WRITE, max(storage.size, 1))
        if storage.size and storage.content is not None:
            cl.enqueue_copy(queue, memory, storage.content)
        elif storage.size and storage.region:
            source, offset = storage.region
            cl.enqueue_copy(
                queue, memory, source, byte_count=storage.size, src_offset=offset
            ).wait()
        return Region(memory)

    regions = {storage: exact(storage) for storage in set().union(inputs, outputs, *steps)}
    return Layout(regions, b"", Record(""), 0, 0)


@pytest.fixture(autouse=True)
def exact_buffers(monkeypatch):
    monkeypatch.setattr(linking, "place", place_apart)
