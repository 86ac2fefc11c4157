"""A third party's plugin, written for backend API 1.0 from its public names. Never edit it.

It compiles float32 subgraphs into closures over one arena. Whatever the runtime does against the
promises of API 1.0 is raised, and also kept in `broken_promises`, lest a handler hide it.
"""

import dataclasses
import threading
import time
from contextlib import contextmanager

import numpy as np

from armnn_core.backend import (
    IBackendInternal,
    ILayerSupport,
    Support,
    Workload,
    clamp_bounds,
    plan_memory,
)

LAYER_TYPES = """
    Abs Activation Addition And ArgMinMax Atan2 BatchMatMul BatchNormalization BatchToSpaceNd
    Bitcast BroadcastTo Cast Ceil Constant ConvertFp16ToFp32 ConvertFp32ToFp16 Convolution2d
    Convolution3d Cos CumulativeSum Debug DepthwiseConvolution Dequantize DetectionPostProcess
    Division Equal Erf Exp FakeQuantization Fft Floor FloorDivision FloorModulo FullyConnected
    Gather GatherElements GatherNd Greater GreaterEqual Gru Input L2Normalization
    LayerNormalization Less LessEqual Log Log1p LogSoftmax Lstm Maximum Mean MemCopy Merger
    Minimum Multiplication Negate Normalization Not NotEqual Or Output Pad Permute Pooling2d
    Power Prelu Quantize Reduce Remainder Reshape ResizeBilinear Round Rsqrt ScatterElements
    ScatterNd Select ShiftLeft ShiftRight Sign Sin Softmax SpaceToBatchNd Splitter Sqrt Square
    SquaredDifference StandIn StridedSlice Subtraction TopK TransposeConvolution2d Xor
""".split()


def GetBackendId():
    return "Vendor"


def GetVersion():
    return (1, 0)


def BackendFactory():
    return VendorBackend()


def convolution(layer):
    """One matrix product, or one multiplication if it is depthwise, for each tap."""
    d, weights = layer.descriptor, np.array(layer.inputs[1].data)
    depthwise = layer.type == "DepthwiseConvolution"
    taps = weights if depthwise else weights.transpose(1, 2, 3, 0).copy()
    product = np.multiply if depthwise else np.matmul
    _, height, width, _ = shape = layer.output.shape

    def run(x, _weights, bias=0):
        x = np.pad(x, ((0, 0), *d.padding, (0, 0)))
        total = np.zeros(shape, np.float32)
        for row, column in np.ndindex(taps.shape[:2]):
            top, left = row * d.dilations[0], column * d.dilations[1]
            window = x[:, top :: d.strides[0], left :: d.strides[1]][:, :height, :width]
            total += product(window, taps[row, column])
        return total + bias

    return run


def softmax(layer):
    axis, beta = layer.descriptor.axis, layer.descriptor.beta

    def run(x):
        weights = np.exp(beta * x - (beta * x).max(axis, keepdims=True))
        return weights / weights.sum(axis, keepdims=True)

    return run


def batch_mat_mul(layer):
    return lambda a, b: a @ (b.swapaxes(-1, -2) if layer.descriptor.transpose_b else b)


KERNELS = {
    "Activation": lambda layer: lambda x: x.clip(*clamp_bounds(layer)),
    "Addition": lambda layer: np.add,
    "BatchMatMul": batch_mat_mul,
    "Convolution2d": convolution,
    "DepthwiseConvolution": convolution,
    "FullyConnected": lambda layer: lambda x, weights, bias=0: x @ weights.T + bias,
    "Multiplication": lambda layer: np.multiply,
    "Permute": lambda layer: lambda x: x.transpose(layer.descriptor.order),
    "Reshape": lambda layer: lambda x: x.reshape(layer.descriptor.shape),
    "Softmax": softmax,
}


def is_plain(value):
    if type(value) is tuple:
        return all(map(is_plain, value))
    return value is None or type(value) in (bool, int, float, str, bytes)


class VendorSupport(ILayerSupport):
    def __init__(self, backend):
        self.backend = backend

    def is_layer_supported(self, layer):
        with self.backend.one_call():
            self.backend.check(layer)
        if layer.type not in KERNELS:
            return Support.no("it has no such kernel")
        if any(x.dtype != np.float32 for x in (*layer.inputs, *layer.outputs)):
            return Support.no("it only has float32 kernels")
        if layer.type == "Activation" and not clamp_bounds(layer):
            return Support.no("it is not a clamp")
        if "Convolution" in layer.type:
            x, weights = layer.inputs[:2]
            if weights.data is None or weights.shape[-1] != x.shape[-1]:
                return Support.no("it needs constant weights, without groups or a multiplier")
        if self.backend.largest_tensor < layer.output.info.size:
            return Support.no("the result does not fit its memory")
        return Support.yes()


class VendorWorkload(Workload):
    def __init__(self, backend, subgraph):
        self.backend, self.subgraph, self.closed = backend, subgraph, False
        self.steps = [(KERNELS[x.type](x), x.inputs, x.output) for x in subgraph.layers]
        sizes = {x.output: x.output.info.nbytes for x in subgraph.layers}
        steps = [(*x.inputs, x.output) for x in subgraph.layers]
        plan = plan_memory([*steps, subgraph.outputs], sizes)
        arena = np.empty(plan.size, np.uint8)
        self.buffers = {
            x: arena[start : start + sizes[x]].view(x.dtype).reshape(x.shape)
            for x, start in plan.offsets.items()
        }

    def run(self, inputs, outputs):
        tensors = (*self.subgraph.inputs, *self.subgraph.outputs)
        with self.backend.one_call():
            self.backend.require(not self.closed, "a closed workload was run")
            for tensor, array in zip(tensors, (*inputs, *outputs), strict=True):
                fits = (array.shape, array.dtype) == (tensor.shape, tensor.dtype)
                self.backend.require(
                    fits and array.flags.c_contiguous, f"{tensor} got {array.shape}"
                )
            time.sleep(0.0002)  # As a driver would, let other threads in.
            values = self.buffers | dict(zip(self.subgraph.inputs, inputs))
            for kernel, operands, result in self.steps:
                arrays = (values[x] if x.data is None else x.data for x in operands)
                values[result][...] = kernel(*arrays)
            for tensor, output in zip(self.subgraph.outputs, outputs):
                output[...] = values[tensor]

    def close(self):
        self.closed = True


class VendorBackend(IBackendInternal):
    def __init__(self):
        self.broken_promises = []
        self.workloads = []
        self.largest_tensor = float("inf")
        self._busy = threading.Lock()

    def get_id(self):
        return GetBackendId()

    def create_backend_context(self, options):
        self.largest_tensor = options.settings.get("largest_tensor", self.largest_tensor)

    def get_layer_support(self):
        return VendorSupport(self)

    def compile(self, subgraph, options):
        with self.one_call():
            for layer in subgraph.layers:
                self.check(layer)
            self.workloads.append(VendorWorkload(self, subgraph))
            return self.workloads[-1]

    def check(self, layer):
        self.require(layer.type in LAYER_TYPES, f"{layer} is not of API 1.0")
        for tensor in (*layer.inputs, *layer.outputs):
            sizes = (*tensor.shape, tensor.info.size)
            self.require(all(type(x) is int for x in sizes), f"{layer} has the sizes {sizes}")
            if tensor.data is not None:
                data = tensor.data
                fits = isinstance(data, np.ndarray) and data.shape == tensor.shape
                self.require(fits and data.dtype.kind in "biufc", f"{layer} has odd constants")
        if layer.type != "StandIn":
            for field in dataclasses.fields(layer.descriptor):
                value = getattr(layer.descriptor, field.name)
                self.require(is_plain(value), f"{layer} has {field.name}={value!r}")

    @contextmanager
    def one_call(self):
        self.require(self._busy.acquire(blocking=False), "two calls overlapped")
        try:
            yield
        finally:
            self._busy.release()

    def require(self, condition, problem):
        if not condition:
            self.broken_promises.append(problem)
            raise AssertionError(problem)
