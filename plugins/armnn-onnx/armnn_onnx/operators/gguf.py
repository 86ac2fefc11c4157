"""DequantizePacked, for GGUF's formats whose blocks have 32 values."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from armnn_core import TensorInfo, layers
from armnn_core.backend import sizes
from armnn_core.compiler.parsing import Value, concatenate

from ..call import Call, Rule
from ..narrowed import unpacked

_BLOCK = 32
_IQ4_LEVELS = (-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113)
_DOUBLED_FLOAT4 = (0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12)


def _half(blocks: Value, offset: int) -> Value:
    info = TensorInfo((blocks.shape[0], 1), np.float16)
    return blocks.window(1, offset, 2).apply(layers.Bitcast(info)).widened()


def _codes(blocks: Value, bits: int = 4) -> Value:
    """The last 16 bytes have the first codes in their low halves. Fifth bits lie before them."""
    pairs = blocks.part(1, -16, None)
    codes = concatenate([pairs & 15, pairs / 16], 1)
    return codes if bits == 4 else codes + unpacked(blocks.part(1, -20, -16), 1) * 16


def _looked_up(table: object, codes: Value) -> Value:
    return codes.emitter.constant(np.array(table, np.float32)).take(codes.cast(np.int32), 0)


def _centred(bits: int, blocks: Value) -> Value:
    return (_codes(blocks, bits).widened() - 2 ** (bits - 1)) * _half(blocks, 0)


def _with_minimum(bits: int, blocks: Value) -> Value:
    return _codes(blocks, bits).widened() * _half(blocks, 0) + _half(blocks, 2)


def _bytes(blocks: Value) -> Value:
    return blocks.part(1, -_BLOCK, None).cast(np.int8).widened() * _half(blocks, 0)


def _mxfp4(blocks: Value) -> Value:
    scales = _looked_up(np.exp2(np.arange(256.0) - 128), blocks.window(1, 0, 1))
    return _looked_up(_DOUBLED_FLOAT4, _codes(blocks)) * scales


# The bytes of a block, and what makes values of the blocks.
_FORMATS: dict[str, tuple[int, Callable[[Value], Value]]] = {
    "gguf:q4_0": (18, partial(_centred, 4)),
    "gguf:q4_1": (20, partial(_with_minimum, 4)),
    "gguf:q5_0": (22, partial(_centred, 5)),
    "gguf:q5_1": (24, partial(_with_minimum, 5)),
    "gguf:q8_0": (34, _bytes),
    "gguf:q8_1": (36, _bytes),
    "gguf:iq4_nl": (18, lambda blocks: _looked_up(_IQ4_LEVELS, _codes(blocks)) * _half(blocks, 0)),
    "gguf:mxfp4": (17, _mxfp4),
}


def dequantize_packed(call: Call, x: Value) -> Value:
    name, shape = call.attribute("format", str), call.items("shape", int)
    if name not in _FORMATS:
        raise call.unsupported(f'formats other than {", ".join(_FORMATS)}, such as "{name}",')
    (width, decode), count = _FORMATS[name], math.prod(shape) // _BLOCK
    call.require_size(shape, np.float32)
    fits = shape and shape[-1] % _BLOCK == 0 and x.dtype == np.uint8
    call.require(fits and sizes.equal(x.size, count * width), f"{x.info} does not hold {shape}")
    values = decode(x.reshape(count, width)).reshape(*shape)
    return values.cast(call.dtype("output_dtype", np.float32))


RULES: dict[str, Rule] = {"DequantizePacked": dequantize_packed}
