import dataclasses
import pickle

import pytest

from armnn_core import layers


def test_a_descriptor_is_an_immutable_value():
    one = layers.Softmax(axis=1)
    assert one == pickle.loads(pickle.dumps(one)) == dataclasses.replace(layers.Softmax(), axis=1)
    assert len({one, layers.Softmax(axis=1), layers.Softmax(), layers.LogSoftmax(axis=1)}) == 3
    assert eval(repr(one), vars(layers)) == one
    for change in (
        lambda: setattr(one, "axis", 0),
        lambda: setattr(one, "axes", 0),
        lambda: delattr(one, "axis"),
    ):
        with pytest.raises(dataclasses.FrozenInstanceError):
            change()
