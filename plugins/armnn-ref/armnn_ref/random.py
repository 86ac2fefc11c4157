"""Random numbers from SplitMix64."""

import numpy as np

from armnn_core.backend import Array, Layer


def random(layer: Layer, key: Array) -> Array:
    steps = np.arange(1, layer.output.info.size + 1, dtype=np.uint64)
    bits = key.astype(np.uint64) + steps * 0x9E3779B97F4A7C15
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB
    bits ^= bits >> 31
    values, turns = (part.astype(np.float32) / 2**24 for part in (bits >> 40, bits & 0xFFFFFF))
    if layer.descriptor.distribution == "normal":
        values = np.sqrt(-2 * np.log(1 - values)) * np.cos(2 * np.pi * turns)
    return values.reshape(layer.output.shape)


FUNCTIONS = {"Random": random}
