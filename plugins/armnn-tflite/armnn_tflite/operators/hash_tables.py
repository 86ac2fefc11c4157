"""The readers of hash tables. Linking has made a table's keys and values their first inputs."""

import numpy as np

from armnn_core import layers
from armnn_core.compiler.parsing import Value, concatenate

from ..node import Node, Rule, require, require_shape


def find(node: Node) -> Value:
    keys, values, wanted, default = node.input(0), node.input(1), node.input(2), node.input(3)
    require_shape(values.shape, keys.shape, "its table has not one value for each key")
    table = concatenate([values.flatten(), default.flatten().window(0, 0, 1)], 0)
    return table.take(wanted.apply(layers.Lookup(), keys.flatten()), 0)


def size(node: Node) -> Value:
    node.ignore(1)
    keys = node.input(0).data
    require(keys is not None, "its table has no keys")
    return node.constant(np.array([len(set(np.asarray(keys).flat))], np.int64))


RULES: dict[str, Rule] = {"HASHTABLE_FIND": find, "HASHTABLE_SIZE": size}
