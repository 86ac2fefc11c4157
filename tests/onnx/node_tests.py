"""ONNX's own tests of single operators, and the names of those that pass."""

import functools
import warnings
from pathlib import Path

import numpy as np
import onnx

PASSING = Path(__file__).with_name("passing_node_tests.txt").read_text().split()


@functools.cache
def collect():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        from onnx.backend.test.case.node import collect_testcases

        return {case.name: case for case in collect_testcases() if "_expanded" not in case.name}


def as_array(value):
    """Or a list of arrays, or None."""
    if value is None or isinstance(value, list):
        return value and list(map(as_array, value))
    is_proto = isinstance(value, onnx.TensorProto)
    array = onnx.numpy_helper.to_array(value) if is_proto else np.asarray(value)
    return array.astype(object) if array.dtype.kind == "U" else array
