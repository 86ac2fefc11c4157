"""A large constant is held once, and is known by its identity."""

import pickle
import weakref

import numpy as np
import pytest

from armnn_core import Tensor, TensorInfo
from armnn_core.backend import shared
from armnn_core.compiler.parsing import constant, derived_constant

VALUES = np.arange(64 * 48, dtype=np.float32).reshape(64, 48)


def packed(tensor, calls):
    def pack():
        calls.append("pack")
        return -tensor.data

    return shared(pack, tensor, key="negated", restore=lambda x: calls.append("restore") or -x)


@pytest.mark.parametrize("view", [np.asarray, np.transpose, np.flipud, np.ravel])
def test_the_packed_form_becomes_the_only_copy(view):
    original, calls = constant(memory := VALUES.copy()), []
    shown, memory = constant(view(original.data)), weakref.ref(memory)
    assert packed(shown, calls) is packed(shown, calls)
    assert memory() is None and original.is_constant and calls == ["pack"]
    np.testing.assert_equal(original.data, VALUES)
    np.testing.assert_equal(pickle.loads(pickle.dumps(shown)).data, view(VALUES))


def test_a_weight_stays_if_only_a_part_of_it_is_packed():
    original, calls = constant(VALUES.copy()), []
    packed(constant(original.data[:32]), calls)
    np.testing.assert_equal(original.data, VALUES)
    assert calls == ["pack"]


def test_a_later_program_finds_what_was_derived_through_values_that_are_gone():
    original = constant(VALUES.copy())

    def twice_doubled():
        x = original
        for _ in range(2):
            x = derived_constant(lambda x=x: x.data * 2, x, key="doubled", info=x.info)
        return x

    first = twice_doubled()
    assert np.shares_memory(first.data, twice_doubled().data)
    np.testing.assert_equal(first.data, 4 * VALUES)


@pytest.mark.parametrize(
    "data", [VALUES.T, VALUES[::2], VALUES[::-1], np.broadcast_to(VALUES[0], (500, 48))]
)
def test_any_array_can_be_a_constant(data):
    tensor = Tensor("x", TensorInfo(data.shape), data)
    np.testing.assert_equal(tensor.data, data)
    assert not tensor.data.flags.writeable
