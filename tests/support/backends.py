"""The backends under test."""

import functools

import armnn_core as armnn

from .models import unavailable

BACKENDS = ("CpuRef", "CpuAcc", "GpuAcc")


@functools.cache
def runtime_with(backend):
    """One Runtime for the whole test run, with `backend` and CpuRef started."""
    runtime = armnn.Runtime(armnn.CreationOptions(backends=[backend, "CpuRef"]))
    if backend not in runtime.device_spec.supported_backends:
        reasons = [report.reason for report in runtime.backend_reports if report.id == backend]
        unavailable(f"{backend} is unavailable: {'; '.join(reasons) or 'not installed'}")
    return runtime


def load_on(backend, model, *, alone=False, **options):
    """`load` with `backend` in front of CpuRef, or alone.

    It compiles whatever earlier tests have stored, unless `options` say otherwise.
    """
    options = {"cache": False} | options
    backends = [backend] if alone else [backend, "CpuRef"]
    return armnn.load(model, runtime=runtime_with(backend), backends=backends, **options)
