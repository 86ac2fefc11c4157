"""Writes small .onnx models, and runs them in ONNX Runtime, which is imported on first use."""

from dataclasses import dataclass

import numpy as np
import onnx
from onnx import helper, numpy_helper

from .backends import load_on
from .placement import assert_placed

IR_VERSION = 10


@dataclass(frozen=True)
class Fixed:
    """An operand that is a constant of the model, not an input."""

    values: object


def random(*shape, dtype=np.float32, seed=0):
    generator = np.random.default_rng([seed, *shape])
    if np.dtype(dtype).kind == "f":
        return generator.standard_normal(shape).astype(dtype)
    return generator.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def node(operator, inputs, outputs, **attributes):
    """Names are separated by commas. An operator of another domain starts with the domain."""
    domain, _, name = operator.rpartition(".")
    names = [text.split(",") if text else [] for text in (inputs, outputs)]
    return helper.make_node(name, *names, domain=domain, **attributes)


def declared(name, shape, dtype=np.float32):
    return helper.make_tensor_value_info(
        name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape
    )


def graph_of(nodes, inputs=(), outputs="y", constants=None):
    """`inputs` are declarations, or a dict of the arrays that will be fed."""
    if isinstance(inputs, dict):
        inputs = [declared(name, x.shape, x.dtype) for name, x in inputs.items()]
    if isinstance(outputs, str):
        outputs = [onnx.ValueInfoProto(name=name) for name in outputs.split(",") if name]
    tensors = [
        numpy_helper.from_array(np.asarray(x), name) for name, x in (constants or {}).items()
    ]
    return helper.make_graph(nodes, "graph", inputs, outputs, tensors)


def model_of(nodes, inputs=(), outputs="y", constants=None, *, opset=21, functions=()):
    domains = {x.domain for x in [*nodes, *functions]} - {""}
    opsets = [helper.make_opsetid("", opset), *(helper.make_opsetid(x, 1) for x in sorted(domains))]
    graph = graph_of(nodes, inputs, outputs, constants)
    return helper.make_model(
        graph, opset_imports=opsets, ir_version=IR_VERSION, functions=functions
    )


def one_node(operator, *operands, outputs="y", opset=21, **attributes):
    """The bytes of a model, and its feeds. An operand is an array, `Fixed`, or None if absent."""
    named = {f"x{index}": x for index, x in enumerate(operands) if x is not None}
    feeds = {name: np.asarray(x) for name, x in named.items() if not isinstance(x, Fixed)}
    constants = {name: x.values for name, x in named.items() if isinstance(x, Fixed)}
    names = ",".join("" if x is None else f"x{index}" for index, x in enumerate(operands))
    nodes = [node(operator, names, outputs, **attributes)]
    return model_of(nodes, feeds, outputs, constants, opset=opset).SerializeToString(), feeds


def onnx_runtime(model, *, optimized=False):
    """A function from feeds to the list of outputs."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    # Without VNNI, its kernels saturate on uint8 times int8. The optimizer avoids those if asked.
    options.add_session_config_entry("session.x64quantprecision", "1")
    levels = onnxruntime.GraphOptimizationLevel
    options.graph_optimization_level = (
        levels.ORT_ENABLE_ALL if optimized else levels.ORT_DISABLE_ALL
    )
    session = onnxruntime.InferenceSession(serialized(model), options)
    return lambda feeds: session.run(None, feeds)


def serialized(model):
    return model.SerializeToString() if isinstance(model, onnx.ModelProto) else model


def run_on(backend, model, feeds, **options):
    with load_on(backend, serialized(model), **options) as loaded:
        results = list(loaded.run(feeds).values())
        assert_placed(loaded, backend)
    return results


def assert_agrees(backend, model, feeds, *, steps=0, **options):
    """With ONNX Runtime: floats to their rounding, and integers to within `steps`."""
    results = run_on(backend, model, feeds, **options)
    for actual, expected in zip(results, onnx_runtime(model)(feeds), strict=True):
        assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
        if expected.dtype.kind == "f":
            np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=2e-5)
        else:
            np.testing.assert_allclose(actual.astype(np.int64), expected, rtol=0, atol=steps)


def assert_same(actual, expected, rtol=1e-4, atol=2e-5):
    """Arrays, and lists and dicts of such, with the same types throughout. Floats may round."""
    assert type(actual) is type(expected)
    if isinstance(expected, dict):
        assert sorted(actual) == sorted(expected)
        assert_same([actual[key] for key in expected], list(expected.values()), rtol, atol)
    elif isinstance(expected, list):
        for pair in zip(actual, expected, strict=True):
            assert_same(*pair, rtol, atol)
    elif np.asarray(expected).dtype.type.__module__ == "ml_dtypes":
        assert actual.dtype == expected.dtype
        if expected.dtype.name == "bfloat16":  # As ONNX's own runner: two units of the last place.
            rtol = max(rtol, 2**-6)
        assert_same(actual.astype(np.float32), expected.astype(np.float32), rtol, atol)
    elif np.asarray(expected).dtype.kind in "fc":
        np.testing.assert_allclose(actual, expected, rtol, atol, strict=True)
    else:
        np.testing.assert_array_equal(actual, expected, strict=True)


def distance(actual, expected):
    """The relative L2 error."""
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    return np.linalg.norm(actual.astype(np.float64) - expected) / np.linalg.norm(expected)
