"""Files that are damaged, absurd or beyond the parser get an exception that names the cause."""

import contextlib
import functools
import io
import re
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

import armnn_core as armnn
from armnn_core.compiler.parsing import ParseOptions, Scope
from armnn_tflite import read_model
from armnn_tflite.operators import REFUSED
from tests.support.litert import (
    ModelWriter,
    Operator,
    computed,
    constant,
    fed,
    options,
    schema,
    write_model,
)
from tests.support.models import model_path
from tests.tflite.cases import CASES
from tests.tflite.cases.operands import SAME, random
from tests.tflite.cases.products import operands, pruned, sparse, window

LIMITS = armnn.Limits(max_tensor_bytes=2**22, max_layers=2000)


def build(data, limits=LIMITS):
    """Straight through the parser, because the core would wrap a stray exception."""
    source = read_model(io.BytesIO(data), ParseOptions(limits=limits))
    shapes = {name: [size or 1 for size in info.shape] for name, info in source.inputs.items()}
    return source.build({name: tuple(shape) for name, shape in shapes.items()}, {}, Scope())


def convolution():
    """Tensors: 0 input, 1 weights, 2 bias, 3 the convolution's output, 4 the model's."""
    x, weights, bias, y = operands("int8", (1, 5, 5, 3), (4, 3, 3, 3), 0)
    first = Operator("CONV_2D", [x, weights, bias], [y], window("Conv2D", SAME, (1, 1)))
    writer = ModelWriter()
    return writer.subgraph([first, Operator("RELU", [y], [y.like()])], signature="s", names="xy")


DAMAGE = [
    ("model", {"version": 2}, "schema version 2"),
    ("model", {"subgraphs": []}, "subgraph 0, but there are 0"),
    ("graph", {"outputs": [9]}, "tensor 9, but there are 5"),
    ("graph", {"inputs": [-1]}, "tensor -1"),
    ("graph", {"inputs": [1]}, '"t0" has no data, and no operator computes it'),
    ("operator", {"opcodeIndex": 7}, "operator code 7"),
    ("operator", {"inputs": [0, 1, 99]}, "CONV_2D refers to tensor 99"),
    ("operator", {"inputs": [0, -2]}, "CONV_2D refers to tensor -2"),
    ("operator", {"inputs": [0]}, "input 1 is missing"),
    ("operator", {"inputs": [4, 1, 2]}, "cycle"),
    ("operator", {"inputs": [3, 1, 2]}, "cycle"),
    ("operator", {"outputs": [4]}, 'writes tensor "t4", which has a value'),
    ("operator", {"outputs": [1]}, 'writes tensor "t1", which has a value'),
    ("operator", {"outputs": []}, '"t3" has no data, and no operator computes it'),
    ("operator", {"builtinOptions": None}, "strides must be"),
    ("options", {"strideW": 0}, "strides must be"),
    ("options", {"dilationHFactor": 2**30}, "too large"),
    ("options", {"dilationWFactor": 2**24}, "too large"),
    ("options", {"padding": 5}, "padding 5"),
    ("options", {"fusedActivationFunction": 5}, "fused activation 5"),
    ("weights", {"buffer": 40}, "buffer 40"),
    ("weights", {"buffer": 0}, '"t1" has no data'),
    ("weights", {"shape": [4, 3, 3, 30]}, "needs 1080 bytes, but its buffer has 108"),
    ("weights", {"shape": [4, 3, -3, 3]}, "negative dimension"),
    ("weights", {"shape": [4, 27]}, "must have rank 4"),
    ("weights", {"shape": [4, 2**30, 2**30, 3]}, "max_tensor_bytes"),
    ("weights", {"shape": [1] * 40}, "max_rank"),
    ("weights", {"type": 5}, "does not hold string"),
    ("weights", {"type": 19}, "INT2"),
    ("weights", {"type": 21}, "FLOAT8_E4M3FN"),
    ("weights", {"type": 77}, "number 77"),
    ("weights", {"externalBuffer": 1}, "external buffer"),
    ("buffer", {"data": None, "offset": 2**40, "size": 108}, 'data of tensor "t1" lies outside'),
    ("quantization", {"scale": [1, 2, -1, 1]}, "positive and finite"),
    ("quantization", {"scale": [1, 2, np.nan, 1]}, "positive and finite"),
    ("quantization", {"scale": [1, 2]}, "2 scales and 4 zero points"),
    ("quantization", {"zeroPoint": [0, 0, 0, 300]}, "zero point 300"),
    ("quantization", {"quantizedDimension": 9}, "axis 9"),
    ("quantization", {"detailsType": 2}, "blockwise quantization"),
    ("output", {"type": 17}, "INT4, is not supported outside constants"),
    ("output", {"type": 6}, "cannot be bool"),
]


@pytest.mark.parametrize(("part", "fields", "cause"), DAMAGE, ids=[row[2] for row in DAMAGE])
def test_damage_is_named(part, fields, cause):
    writer = convolution()
    graph = writer.model.subgraphs[0]
    parts = {
        "model": writer.model,
        "graph": graph,
        "operator": graph.operators[0],
        "options": graph.operators[0].builtinOptions,
        "weights": graph.tensors[1],
        "buffer": writer.model.buffers[1],
        "quantization": graph.tensors[1].quantization,
        "output": graph.tensors[4],
    }
    vars(parts[part]).update(fields)
    with pytest.raises(armnn.ArmnnException, match=cause) as caught:
        build(writer.to_bytes())
    assert not isinstance(caught.value, armnn.InvalidArgumentException)


@pytest.mark.parametrize("name", REFUSED)
def test_other_control_flow_is_refused_by_name(name):
    handle = computed(fields={"type": schema().TensorType.RESOURCE})
    data, _ = write_model(Operator(name, [fed([1.0])], [handle]))
    with pytest.raises(armnn.ParseException, match=f"not supported: {name} "):
        armnn.parse(data)


@pytest.mark.parametrize(
    ("fields", "cause"), [({"weightsFormat": 1}, "shuffled"), ({"quantSpec": [1]}, "quant_spec")]
)
def test_other_weight_formats_are_refused_by_name(fields, cause):
    inputs = [random((1, 4)), random((2, 4)).constant()]
    chosen = options("FullyConnected", **fields)
    with pytest.raises(armnn.ParseException, match=cause):
        armnn.parse(write_model(Operator("FULLY_CONNECTED", inputs, [computed()], chosen))[0])


@pytest.mark.parametrize(
    ("operator", "cause"),
    [
        (Operator("SOFTMAX", [fed([1.0]), [2.0]], [computed()]), "input 1 is not"),
        (Operator("GELU", [fed([1.0])], [computed()], options("Softmax", beta=2)), "option beta"),
    ],
)
def test_what_no_rule_has_read_is_refused(operator, cause):
    with pytest.raises(armnn.ParseException, match=cause):
        build(write_model(operator)[0])


def test_every_option_of_a_known_operator_is_read_or_known_to_have_no_effect():
    """By LiteRT's own schema, which is newer than that of the `tflite` package."""
    refused = set()
    for case in {x.operator.name: x for x in CASES if type(x.operator.options) is tuple}.values():
        table, fields = case.operator.options
        defaults = vars(getattr(schema(), f"{table}OptionsT")())
        for field in defaults.keys() - fields.keys():
            changed = [1] if defaults[field] is None else int(not defaults[field])
            operator = replace(case.operator, options=(table, fields | {field: changed}))
            try:
                build(write_model(*case.operators[:-1], operator)[0])
            except armnn.ArmnnException as error:
                refused.update(re.findall(r"its option (.*) is not supported", str(error)))
    assert refused == {"quant_spec"}


def test_an_axis_that_depends_on_an_image_is_refused():
    axis = computed("int32")
    data, _ = write_model(
        Operator("ARG_MAX", [random((1, 2000)), 1], [axis]),
        Operator("EXPAND_DIMS", [random((2, 3)), axis], [computed()]),
    )
    with pytest.raises(armnn.ParseException, match=r'EXPAND_DIMS .* depends on the data in "t0"'):
        armnn.parse(data)


@pytest.mark.parametrize(
    ("field", "values", "cause"),
    [
        ("arrayIndices", [99] * 30, "segments that do not fit"),
        ("arraySegments", [0, 9, 3], "segments that do not fit"),
        ("arrayIndices", None, "indices beyond an axis of size 12"),
    ],
)
def test_sparse_indices_are_checked(field, values, cause):
    weights = sparse(pruned(), {1})
    vector = getattr(weights.fields["sparsity"].dimMetadata[1], field)
    vector.values = (values or [12] * len(vector.values)) + [0] * 9 * bool(values)
    with pytest.raises(armnn.ParseException, match=cause):
        build(write_model(Operator("DENSIFY", [weights], [computed()]))[0])


HUGE = 2**31 - 1


@pytest.mark.parametrize(
    ("name", "inputs", "dtype"),
    [
        ("FILL", [[HUGE, HUGE], 1.0], "float32"),
        ("RANGE", [0, HUGE, 1], "int32"),
        ("TILE", [constant([1.0, 2.0]), [HUGE]], "float32"),
        ("ONE_HOT", [[1], HUGE, 1.0, 0.0], "float32"),
        ("PAD", [constant([1.0]), [[HUGE, 0]]], "float32"),
        ("RESIZE_NEAREST_NEIGHBOR", [random((1, 2, 2, 1)), [HUGE, 1]], "float32"),
        ("RFFT2D", [random((2, 2)), [2**30, 2]], "complex64"),
        ("SCATTER_ND", [[[0]], [1.0], [HUGE]], "float32"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_absurd_size_is_refused_before_it_is_allocated(name, inputs, dtype):
    data, _ = write_model(Operator(name, inputs, [computed(dtype)]))
    tracemalloc.start()
    try:
        with pytest.raises(armnn.GraphValidationException, match="max_tensor_bytes"):
            build(data, armnn.Limits(max_tensor_bytes=2**31))
        assert tracemalloc.get_traced_memory()[1] < 2**20
    finally:
        tracemalloc.stop()


def test_tables_that_share_a_vector_cannot_multiply_the_work():
    writer = convolution()
    bulky = schema().TensorT()
    bulky.name = "n" * 10_000
    bulky.Pack = functools.cache(bulky.Pack)  # Written once, and listed many times.
    writer.model.subgraphs[0].tensors += [bulky] * 1000
    with pytest.raises(armnn.ParseException, match="far more than it holds"):
        build(writer.to_bytes())


def test_every_truncation_is_refused():
    data = model_path("micro_speech_int8.tflite").read_bytes()
    for length in [*range(64), *range(64, len(data) - 16, 97)]:
        with pytest.raises(armnn.ParseException, match=r"truncated|not a TFLite file"):
            build(data[:length])


def mutants(data, generator, count):
    """Each has a few words replaced by numbers that are likely to mean something."""
    numbers = np.array([0, 1, 2, 3, 4, 5, 8, 255, 2**16, HUGE, -1, -2, -HUGE - 1], np.int32)
    for _ in range(count):
        words = np.frombuffer(data, np.int32, len(data) // 4).copy()
        small = np.flatnonzero(np.abs(words.astype(np.int64)) < 64)
        for position in generator.choice(small, generator.integers(1, 3)):
            words[position] = generator.choice(numbers)
        yield words.tobytes()


@pytest.mark.parametrize("count", [12, pytest.param(150, marks=pytest.mark.slow)])
def test_mutants_of_every_operator_raise_only_our_exceptions(count):
    generator, built = np.random.default_rng(count), 0
    for case in {case.operator.name: case for case in CASES}.values():
        for mutant in mutants(case.write()[0], generator, count):
            with contextlib.suppress(armnn.ArmnnException):
                built += bool(build(mutant))
    assert built > count
