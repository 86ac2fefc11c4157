"""Runtimes whose GpuAcc chooses the kernels of other devices, and runs them on this one."""

import functools

import armnn_core as armnn
from armnn_cl.runtime.device import DeviceClass
from tests.cl.products import as_class
from tests.support.backends import runtime_with

# Each has settings of its own, which keep its entries in the store apart.
DEVICES = {
    "discrete": (DeviceClass.DISCRETE, {"device": ""}),
    "capped": (DeviceClass.MOBILE, {"max_work_group_size": 64, "max_local_memory": 16 * 1024}),
    "least": (DeviceClass.MOBILE, {"max_work_group_size": 16, "max_local_memory": 0}),
}


@functools.cache
def runtime_as(device):
    """`device` is "native", or one of `DEVICES`."""
    native = runtime_with("GpuAcc")
    if device == "native":
        return native
    device_class, caps = DEVICES[device]
    options = armnn.CreationOptions(backends=["GpuAcc", "CpuRef"], backend_options={"GpuAcc": caps})
    runtime = armnn.Runtime(options)
    context = runtime.device_spec.get_backend("GpuAcc").context
    vars(context)["traits"] = as_class(context.traits, device_class)
    return runtime
