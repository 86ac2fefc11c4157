"""Tensors as arrays, and back, without copies."""

import numpy as np
import torch

from armnn_core.compiler.parsing import Array

from ..element_types import DTYPES

_BFLOAT16 = DTYPES["bfloat16"]


def as_array(x: torch.Tensor) -> Array:
    """`x.numpy()` would do the same, but forbid resizing `x` for ever after."""
    if x.dtype == torch.bfloat16:
        return np.from_dlpack(x.detach().view(torch.int16)).view(_BFLOAT16)
    return np.from_dlpack(x.detach().resolve_neg())


def as_tensor(array: Array) -> torch.Tensor:
    if array.dtype == _BFLOAT16:
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)
