"""Strings, hash tables and external buffers, against LiteRT."""

import numpy as np
import pytest

import armnn_core as armnn
from tests.support.backends import load_on
from tests.support.litert import (
    LiteRT,
    ModelWriter,
    Operator,
    Subgraph,
    computed,
    constant,
    fed,
    options,
    schema,
    write_model,
)

WORDS = np.array([[b"b", b"", "größe".encode()], [b"\xff\xfe", b"b", b"a\0z"]])
STRING, INT64, RESOURCE = 5, 4, 13


def text(shape=()):
    return computed(WORDS.dtype, shape=shape)


def assert_agrees(data, feeds, backend="CpuRef"):
    """Through `load`, whose strings are `str`, and through the drop-in, whose are bytes."""
    from armnn_compat.litert import Interpreter

    drop_in = LiteRT(data, "builtin")
    drop_in.interpreter = Interpreter(model_content=data)
    with load_on(backend, data) as model:
        for _ in range(2):
            results = model.run(*feeds).values(), drop_in.run(*feeds)
            for ours, same, theirs in zip(
                *results, LiteRT(data, "builtin").run(*feeds), strict=True
            ):
                np.testing.assert_array_equal(same, theirs, strict=True)
                if ours.dtype == object:
                    ours = np.vectorize(lambda x: x.encode(errors="surrogateescape"), "O")(ours)
                assert (ours.shape, ours.tolist()) == (theirs.shape, theirs.tolist())


@pytest.mark.parametrize(
    "operator",
    [
        Operator("EQUAL", [fed(WORDS), constant(WORDS[0])], [computed(bool)]),
        Operator("NOT_EQUAL", [fed(WORDS), constant(WORDS[0, :1])], [computed(bool)]),
        Operator("EXPAND_DIMS", [fed(WORDS), 1], [text()]),
        Operator("FILL", [[2, 2], fed(np.array(b"ab"))], [text()]),
        Operator("GATHER", [constant(WORDS.ravel()), fed([5, 1, 3])], [text()], options("Gather")),
        Operator("GATHER_ND", [fed(WORDS), fed([[1, 0], [0, 2]])], [text()]),
        Operator("RESHAPE", [fed(WORDS), [3, 2]], [text()]),
        Operator("SHAPE", [fed(WORDS)], [computed("int32")], options("Shape", outType=2)),
        Operator("SLICE", [fed(WORDS), [0, 1], [2, 2]], [text()]),
        Operator("SQUEEZE", [fed(WORDS[:1])], [text()], options("Squeeze")),
        Operator(
            "STRIDED_SLICE",
            [fed(WORDS), [0, 2], [2, 0], [1, -1]],
            [text()],
            options("StridedSlice"),
        ),
        Operator("TILE", [fed(WORDS), [2, 1]], [text()]),
        Operator(
            "HASHTABLE_LOOKUP",
            [fed([7, 3, 1]), [1, 5, 7], constant(WORDS[1])],
            [text(), computed("uint8")],
        ),
    ],
    ids=lambda operator: operator.name,
)
def test_operators_on_strings(operator):
    assert_agrees(*write_model(operator))


def table(id, keys, values):
    kinds = [STRING if x.dtype.kind == "S" else INT64 for x in (keys, values)]
    handle = computed("int32", shape=[1], fields={"type": RESOURCE})
    fields = options("Hashtable", tableId=id, keyDtype=kinds[0], valueDtype=kinds[1])
    return Operator("HASHTABLE", [], [handle], fields), handle


def filling(id, keys, values, operand=constant):
    making, handle = table(id, keys, values)
    return [making, Operator("HASHTABLE_IMPORT", [handle, operand(keys), operand(values)], [])]


def translation(*fillings):
    """Words become numbers by table 1, and those become words by table 2."""
    words, numbers = WORDS.ravel(), np.arange(6)
    (first, to_number), (second, to_word) = table(1, words, numbers), table(2, numbers, words)
    found, named, size = computed("int64"), text(), computed("int64")
    asked = fed(np.array([[b"b", b"new"], [b"\xff\xfe", b""]]))
    return write_model(
        *fillings,
        first,
        second,
        Operator("HASHTABLE_FIND", [to_number, asked, np.int64([-1])], [found]),
        Operator("HASHTABLE_FIND", [to_word, found, np.array([b"?"])], [named]),
        Operator("HASHTABLE_SIZE", [to_number], [size]),
        outputs=[found, named, size],
    )


FILLINGS = [
    *filling(1, WORDS.ravel(), np.arange(6)),
    *filling(2, np.int64([3, 0, 4]), np.array([b"three", b"none", b"four"])),
    *filling(1, WORDS[0], np.int64([7, 8, 9])),  # It comes too late.
]


def test_tables_are_filled_once(backend):
    once = Operator(
        "CALL_ONCE", [], [], options("CallOnce", initSubgraphIndex=Subgraph([], FILLINGS, []))
    )
    assert_agrees(*translation(once), backend)


def test_tables_may_be_filled_in_the_main_graph():
    assert_agrees(*translation(*FILLINGS))


@pytest.mark.parametrize(
    ("fillings", "message"),
    [
        (FILLINGS[:2], "reads hash table 2, which nothing has filled"),
        (filling(1, WORDS[0], np.arange(3), fed), "hash table 1 is not filled with constants"),
    ],
)
def test_a_table_needs_constants(fillings, message):
    with pytest.raises(armnn.ParseException, match=message):
        armnn.load(translation(*fillings)[0])


WEIGHTS, X = np.float32([[1, 2, 3], [4, 5, 6]]), np.float32([[1, 10, 100]])


def with_external_weights(folder, location="weights.bin", **fields):
    weights = computed(shape=WEIGHTS.shape, fields={"externalBuffer": 7})
    product = Operator(
        "FULLY_CONNECTED",
        [fed(X), weights, None],
        [computed(shape=(1, 2))],
        options("FullyConnected"),
    )
    writer = ModelWriter().subgraph([product], signature="main", names="xy")
    writer.model.externalBufferGroups = [schema().ExternalBufferGroupT(x) for x in (None, location)]
    fields = {
        "id": 7,
        "group": 1,
        "offset": 64,
        "length": WEIGHTS.nbytes,
        "packing": "unpacked",
    } | fields
    writer.model.externalBuffers = [schema().ExternalBufferT(**fields)]
    (folder / "weights.bin").write_bytes(bytes(64) + WEIGHTS.tobytes())
    (path := folder / "model.tflite").write_bytes(writer.to_bytes())
    return path


def test_weights_come_from_the_file_beside_the_model(tmp_path):
    from ai_edge_litert.compiled_model import CompiledModel

    from armnn_compat.litert import compiled_model

    path = with_external_weights(tmp_path)
    for kind in CompiledModel, compiled_model.CompiledModel:
        model = kind.from_file(str(path))
        inputs, outputs = model.create_input_buffers(0), model.create_output_buffers(0)
        inputs[0].write(X)
        model.run_by_index(0, inputs, outputs)
        assert outputs[0].read(2, np.float32).tolist() == [321, 654]
    assert armnn.load(path).run(X)["y"].tolist() == [[321, 654]]
    (tmp_path / "weights.bin").write_bytes(bytes(64) + (-WEIGHTS).tobytes())
    assert armnn.load(path).run(X)["y"].tolist() == [[-321, -654]]


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"location": "../weights.bin"}, "outside the model's folder"),
        ({"location": "other.bin"}, "no such file"),
        ({"offset": 65}, "has no 24 bytes at offset 65"),
        ({"length": 20}, "needs 24 bytes"),
        ({"group": 2}, "buffer group 2"),
        ({"packing": "tiled"}, 'packed as "tiled"'),
    ],
)
def test_a_wrong_external_buffer_is_named(tmp_path, fields, message):
    with pytest.raises(armnn.ParseException, match=message):
        armnn.load(with_external_weights(tmp_path, **fields))
