"""Copies of a module's weights that can be packed, and the proof that they are still current.

A tensor's version counter misses writes through `.data`. So each weight's storage is marked as
copy-on-write instead, with no other owner. PyTorch takes that mark off, at no cost, before it lets
anything write there. A weight that has lost its mark is compared with its copy.

Memory that NumPy or another process may write to cannot be watched, and is compared at each call.
"""

import bisect
import contextlib
import functools
import threading
import weakref
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch.utils.weak import WeakTensorKeyDictionary

from armnn_core import Tensor
from armnn_core.compiler.parsing import Array

from ..element_types import weight_of
from .arrays import as_array

_is_marked = torch._C._is_cow_tensor
_address = torch.Tensor.const_data_ptr


class _Copy(NamedTuple):
    constant: Tensor
    place: tuple[object, ...]
    """The weight's address, shape, strides and dtype."""
    mark: object
    """That of its storage when it was last compared; None if that cannot be watched."""
    held: Array | None
    """The values of such a weight, so that they need not be unpacked for each comparison."""


class _Registry:
    """The graphs of a process share their copies, and so also what backends have packed of them."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.markings = 0
        """While this stays the same, no mark that a storage has lost has been put back."""
        self._copies: dict[torch.Tensor, _Copy] = WeakTensorKeyDictionary()
        self._marks = weakref.WeakKeyDictionary[torch.UntypedStorage, object]()
        self._files = weakref.WeakKeyDictionary[torch.UntypedStorage, torch.UntypedStorage]()

    def copy_of(self, x: torch.Tensor, is_in_file: Callable[[int], bool]) -> _Copy:
        mark = self._mark(x, is_in_file)
        known, place = self._copies.get(x), (_address(x), x.shape, x.stride(), x.dtype)
        if known and mark is not None and (known.mark, known.place) == (mark, place):
            return known
        # Only a clone can be read without taking the mark off.
        values = as_array(x.detach().clone() if mark is not None else x)
        if known and known.place[1:] == place[1:] and _same_bits(values, known.constant):
            constant = known.constant
        else:
            constant = weight_of(values.copy() if mark is None else values, "weight")
        self._copies[x] = _Copy(constant, place, mark, constant.data if mark is None else None)
        return self._copies[x]

    def _mark(self, x: torch.Tensor, is_in_file: Callable[[int], bool]) -> object:
        """An object that stays the same until the storage is written to."""
        storage = x.untyped_storage()
        if storage in self._marks and (_is_marked(x) or self._marks[storage] is None):
            return self._marks[storage]
        if storage not in self._marks and not storage.resizable() and is_in_file(_address(x)):
            # As `from_pretrained` leaves it. Nobody else can write there, but it takes no mark.
            self._files[storage] = other = storage.clone()
            storage._swap_data_ptr_(other)
        self._marks[storage] = None
        if storage.resizable() and not storage.is_shared():
            with contextlib.suppress(RuntimeError):  # The memory is not from PyTorch's allocator.
                torch._lazy_clone(x.detach())
                self._marks[storage] = object()
                self.markings += 1
        return self._marks[storage]


_REGISTRY = _Registry()


class Weights:
    """The values of some tensors at one moment. It does not keep the tensors alive."""

    def __init__(self, tensors: Sequence[torch.Tensor]) -> None:
        mappings = functools.cache(_private_file_mappings)

        def is_in_file(address: int) -> bool:
            return bisect.bisect(mappings(), address) % 2 == 1

        with _REGISTRY.lock:
            copies = [_REGISTRY.copy_of(x, is_in_file) for x in tensors]
            self._markings = _REGISTRY.markings
        self.constants = [copy.constant for copy in copies]
        self._addresses = list(map(_address, tensors))
        self._marked = [copy.mark is not None for copy in copies]
        self._unwatched = [i for i, marked in enumerate(self._marked) if not marked]

    def are_surely_current(self, tensors: Sequence[torch.Tensor]) -> bool:
        """The quick check for each call. If it fails, a new `Weights` shows what has changed."""
        return (
            list(map(_is_marked, tensors)) == self._marked
            and list(map(_address, tensors)) == self._addresses
            and self._markings == _REGISTRY.markings
            and all(_same_bits(as_array(tensors[i]), self.constants[i]) for i in self._unwatched)
        )


def _same_bits(values: Array, constant: Tensor) -> bool:
    bits = f"u{constant.dtype.itemsize}"
    widened = values.astype(constant.dtype, copy=False)
    return np.array_equal(widened.view(bits), np.asarray(constant.data).view(bits))


def _private_file_mappings() -> list[int]:
    """The start and the end of each, in order. Only Linux tells them."""
    maps = Path("/proc/self/maps")
    lines = map(bytes.split, maps.read_bytes().splitlines() if maps.exists() else ())
    spans = [x[0] for x in lines if x[1].endswith(b"p") and int(x[4])]
    return [int(address, 16) for span in spans for address in span.split(b"-")]
