"""Exactly which layers the accelerated backends leave to CpuRef. A new kernel shortens this."""

from armnn_core.backend import is_view

_NO_GPU_KERNEL = {"DetectionPostProcess", "Fft", "NonMaxSuppression", "RoiAlign"}
_NO_GPU_KERNEL |= {"NonZero", "Random", "TopK", "TreeEnsemble", "Unique"}


def assert_placed(model, backend, *, also_declined=()):
    """Each layer of the latest run was on `backend`, unless it is known to decline that layer."""
    computing = [place for place in model.placement if place.type != "MemCopy"]
    declined = [
        x.type in also_declined or _is_text(x.layer) or _DECLINES[backend](x.layer)
        for x in computing
    ]
    expected = ["CpuRef" if x else backend for x in declined]
    wrong = [
        (x.layer, x.backend, x.declined) for x, id in zip(computing, expected) if x.backend != id
    ]
    assert wrong == []


def _is_text(layer):
    has_strings = any(x.dtype == object for x in layer.inputs + layer.outputs)
    return has_strings or layer.type in ("Lookup", "MurmurHash")


def _varies(tensors):
    return any(tensor.data is None for tensor in tensors)


def _both_decline(layer):
    return "Convolution" in layer.type and _varies(layer.inputs[1:])


def _cpuacc_declines(layer):
    if layer.type in ("BatchMatMul", "FullyConnected"):
        a, b = layer.inputs[:2]
        if b.dtype == "float64":
            return False
        return b.dtype not in ("float16", "float32", "int8", "uint8") or 0 in (*a.shape, *b.shape)
    if layer.type in ("Convolution2d", "DepthwiseConvolution") and not layer.inputs[0].quantization:
        return False
    if layer.type == "Cast":
        return (layer.inputs[0].dtype, layer.output.dtype) == ("float64", "float16")
    return _both_decline(layer)


def _gpuacc_declines(layer):
    if any(tensor.dtype == "float64" for tensor in (*layer.inputs, *layer.outputs)):
        return not is_view(layer)
    if layer.type == "FullyConnected":
        return _varies(layer.inputs[2:])
    return layer.type in _NO_GPU_KERNEL or _both_decline(layer)


_DECLINES = {"CpuRef": lambda layer: False, "CpuAcc": _cpuacc_declines, "GpuAcc": _gpuacc_declines}
