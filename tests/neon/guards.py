"""Arrays at the end of readable memory, so that a kernel which oversteps one crashes the test."""

import ctypes
import mmap
from unittest import mock

import numpy as np

from armnn_neon.runtime import runner, workload
from armnn_tools.conformance import check_case
from tests.support.backends import runtime_with


def before_a_guard_page(values):
    """A copy of `values`, to touch one byte beyond which is a segmentation fault."""
    size = -(-values.nbytes // mmap.PAGESIZE) * mmap.PAGESIZE
    pages = np.frombuffer(mmap.mmap(-1, size + mmap.PAGESIZE), np.uint8)
    guard = ctypes.c_void_p(pages[size:].ctypes.data)
    assert ctypes.CDLL(None).mprotect(guard, ctypes.c_size_t(mmap.PAGESIZE), 0) == 0
    copy = pages[size - values.nbytes : size].view(values.dtype).reshape(values.shape)
    copy[...] = values
    return copy


def _guarded_run(*tables):
    run = runner.native_run(*tables)

    def guarded(inputs, outputs):
        results = [before_a_guard_page(x) for x in outputs]
        run([before_a_guard_page(x) for x in inputs], results)
        for output, result in zip(outputs, results):
            output[...] = result

    return guarded


def guard_pages():
    """A block in which CpuAcc's new workloads have all their inputs and outputs guarded."""
    return mock.patch.object(workload, "native_run", _guarded_run)


def check_guarded(case):
    """The result of a conformance case on CpuAcc, with all its inputs and outputs guarded."""
    with guard_pages():
        return check_case(case, "CpuAcc", runtime_with("CpuAcc"))
