"""`load(state=...)` gives what passing the same outputs back in gives."""

import copy
import pickle

import numpy as np
import onnx
import pytest

import armnn_core as armnn
from tests.support.backends import load_on
from tests.support.models import model_path
from tests.support.onnx_models import declared, distance, model_of, node, onnx_runtime
from tests.support.open_sizes import programs_made
from tests.support.plugins import accumulator

LLAMA = "today/tiny_llama/optimum/model.onnx"
CACHE = {f"past_key_values.{i}.{x}": f"present.{i}.{x}" for i in range(2) for x in ("key", "value")}


def feeds_for(tokens, length):
    positions = np.arange(length, length + tokens.shape[1])
    return {
        "input_ids": tokens,
        "attention_mask": np.ones((len(tokens), positions[-1] + 1), np.int64),
        "position_ids": np.tile(positions, (len(tokens), 1)),
    }


def test_a_decoder_keeps_its_cache(backend):
    oracle, random = onnx_runtime(model_path(LLAMA)), np.random.default_rng(0)
    model = load_on(backend, model_path(LLAMA), state=CACHE)
    assert (list(model.inputs), list(model.outputs)) == (
        ["input_ids", "attention_mask", "position_ids"],
        ["logits"],
    )
    with programs_made() as made:
        for batch, counts in (1, [5, 1, 1, 248, 1, 1, 3]), (2, [1, 4]):
            model.reset_state()
            cache, length = dict.fromkeys(CACHE, np.zeros((batch, 2, 0, 16), np.float32)), 0
            for count in counts:
                feeds = feeds_for(random.integers(0, 256, (batch, count)), length)
                with pytest.raises(armnn.InvalidArgumentException, match="out of range"):
                    model.run(feeds | {"input_ids": feeds["input_ids"] + 256})
                logits, *present = oracle(feeds | cache)
                assert distance(model.run(feeds)["logits"], logits) < 1e-4
                cache, length = dict(zip(CACHE, present)), length + count
    assert made == [{}]


def history(*shape, joined="Concat"):
    """Its state is all its inputs so far, or their sum."""
    attributes = {"axis": 1} if joined == "Concat" else {}
    nodes = [node(joined, "past,x", "present", **attributes), node("Neg", "present", "y")]
    inputs = [declared("x", ["n", "t"]), declared("past", shape)]
    proto = model_of(nodes, inputs, "y,present")
    for output in proto.graph.output:
        output.CopyFrom(declared(output.name, ["n", "all"]))
    return proto.SerializeToString()


def test_sessions_grow_their_own_state(backend):
    model = load_on(backend, history("n", "p"), state={"past": "present"})
    with model.session() as session:
        session.run([[7.0]])
        for step in range(300):
            result = model.run([[float(step)]])
        assert result.keys() == {"y"}
        assert result["y"].tolist() == [[-x for x in range(300)]]
        assert session.run([[8.0, 9.0]])["y"].tolist() == [[-7, -8, -9]]
    assert pickle.loads(pickle.dumps(model)).run([[1.0]])["y"].tolist() == [[-1]]


def test_caches_of_one_shape_may_grow_apart():
    nodes, inputs = [], []
    for x in "ab":
        nodes += [
            node("Concat", f"old_{x},{x}", f"new_{x}", axis=0),
            node("Neg", f"new_{x}", x * 2),
        ]
        inputs += [declared(x, [f"more_{x}"]), declared(f"old_{x}", [f"had_{x}"])]
    proto = model_of(nodes, inputs, "aa,bb,new_a,new_b")
    for output in proto.graph.output:
        output.CopyFrom(declared(output.name, [f"all_{output.name[-1]}"]))
    model = load_on("CpuRef", proto.SerializeToString(), state={"old_a": "new_a", "old_b": "new_b"})
    model.run([1.0], [2.0])
    model.run([3.0], [4.0, 5.0])
    results = model.run([6.0, 7.0], [8.0])
    assert (results["aa"].tolist(), results["bb"].tolist()) == ([-1, -3, -6, -7], [-2, -4, -5, -8])


def test_sequences_of_a_batch_have_their_own_lengths(backend):
    path, random = model_path("today/tiny_llama/genai_fp32/model.onnx"), np.random.default_rng(0)
    shapes = dict.fromkeys(CACHE, (None, 2, None, 16))
    oracle, model = (
        onnx_runtime(str(path)),
        load_on(backend, path, state=CACHE, input_shapes=shapes),
    )
    cache = dict.fromkeys(CACHE, np.zeros((2, 2, 0, 16), np.float32))
    for count, total in (6, 6), (1, 7), (1, 8):
        mask = np.arange(total) < np.array([[total], [total - 3]])
        feeds = {"input_ids": random.integers(0, 256, (2, count)), "attention_mask": mask * 1}
        logits, *present = oracle(feeds | cache)
        assert distance(model.run(feeds)["logits"][:, :3], logits[:, :3]) < 1e-4
        cache = dict(zip([*CACHE][::2] + [*CACHE][1::2], present))  # The file gives all keys first.


def test_state_starts_as_zeros_of_the_inputs_sizes():
    model = load_on("CpuRef", history("n", "t", joined="Add"), state={"past": "present"})
    assert [model.run(np.ones((2, 3), "f"))["y"].sum() for _ in range(3)] == [-6, -12, -18]


@pytest.mark.parametrize(
    ("state", "shape", "message"),
    [
        ({"future": "present"}, ("n", "p"), 'input "future", which does not exist'),
        ({"past": "future"}, ("n", "p"), 'output "future", which does not exist'),
        ({"past": "y", "x": "y"}, ("n", "p"), "one output to two inputs"),
        ({"past": "present"}, ("n", "p", "d"), "input_shapes"),
        (["past"], ("n", "p"), "maps inputs to outputs"),
    ],
)
def test_state_that_does_not_fit_is_refused(state, shape, message):
    with pytest.raises(armnn.InvalidArgumentException, match=message):
        load_on("CpuRef", history(*shape), state=state)


def with_state(backend, nodes, inputs, constants=None, shape=None):
    proto = model_of(nodes, inputs, "y,present", constants or {})
    proto.graph.output[1].CopyFrom(declared("present", shape or [None]))
    return load_on(backend, proto.SerializeToString(), state={"past": "present"})


@pytest.mark.parametrize(
    ("past", "x", "axis"),
    [
        (["old", "batch", 4], ["new", "batch", 4], 0),
        (["old", "other", 4], ["new", "batch", 4], 0),
        ([None, None, 4], [None, None, 4], 0),
        (["time", "batch", 4], ["time", "batch", 4], 0),
        (["batch", "time", 4], ["batch", "time", 4], 1),
        ([None, None, 4], [None, None, 4], 1),
        (["old", 2, 4], ["new", 2, 4], 0),
    ],
)
@pytest.mark.parametrize("first", [(3, 2, 4), (2, 2, 4)])
def test_the_graph_says_which_axis_starts_empty(backend, past, x, axis, first):
    nodes = [node("Concat", "past,x", "present", axis=axis), node("Identity", "present", "y")]
    model = with_state(backend, nodes, [declared("x", x), declared("past", past)])
    ones = np.ones(first, np.float32)
    for _ in range(2):
        np.testing.assert_equal(model.run(ones)["y"], ones)
        np.testing.assert_equal(model.run(2 * ones)["y"], np.concatenate([ones, 2 * ones], axis))
        model.reset_state()


@pytest.mark.parametrize("batch", [1, 3])
@pytest.mark.parametrize("past", [["rows", 4], [2, "rows", 4]])
def test_an_axis_that_does_not_grow_is_the_batch(backend, batch, past):
    nodes = [node("Add", "past,x", "present"), node("Neg", "present", "y")]
    model = with_state(backend, nodes, [declared("x", ["n", 4]), declared("past", past)])
    for total in 1, 2:
        expected = np.full((*past[:-2], batch, 4), -total)
        np.testing.assert_equal(model.run(np.ones((batch, 4), "f"))["y"], expected)


@pytest.mark.parametrize("rest", [[], [1]])
def test_a_state_may_become_empty(backend, rest):
    """It gives whole frames of 4 samples, and keeps what is left over."""
    nodes = [
        node("Concat", "past,x", "all", axis=0),
        node("Shape", "all", "count", end=1),
        node("Mod", "count,four", "left"),
        node("Sub", "count,left", "cut"),
        node("Slice", "all,zero,cut", "y"),
        node("Slice", "all,cut,count", "present"),
    ]
    inputs = [declared("x", ["new", *rest]), declared("past", ["old", *rest])]
    model = with_state(backend, nodes, inputs, {"four": np.array([4]), "zero": np.array([0])})
    samples = np.arange(12, dtype=np.float32).reshape(12, *rest)
    for cuts in [6, 8], [2, 4, 7]:
        frames = [model.run(x)["y"] for x in np.split(samples, cuts)]
        np.testing.assert_equal(np.concatenate(frames), samples)
        model.reset_state()


def test_a_cache_that_another_layer_reads_too(backend):
    proto = onnx.load(model_path(LLAMA))
    proto.graph.node.append(node("Tanh", "past_key_values.0.key", "seen"))
    proto.graph.output.append(declared("seen", [None] * 4))
    oracle, model = onnx_runtime(proto), load_on(backend, proto.SerializeToString(), state=CACHE)
    cache = dict.fromkeys(CACHE, np.zeros((1, 2, 0, 16), np.float32))
    for length, tokens in (0, [[1, 2, 3]]), (3, [[4]]):
        feeds = feeds_for(np.array(tokens), length)
        (logits, *present, seen), outputs = oracle(feeds | cache), model.run(feeds)
        assert distance(outputs["logits"], logits) < 1e-4
        np.testing.assert_allclose(outputs["seen"], seen, atol=1e-5)
        cache = dict(zip(CACHE, present))


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, armnn.Session.fork])
def test_a_copy_of_a_session_has_its_own_history(backend, duplicate):
    session = load_on(backend, history("n", "p"), state={"past": "present"}).session()
    session.run([[1.0]])
    other = duplicate(session)
    session.run([[3.0]]), other.run([[99.0]])
    assert [x.run([[5.0]])["y"].tolist() for x in (session, other)] == [
        [[-1, -3, -5]],
        [[-1, -99, -5]],
    ]


def test_state_that_is_no_cache_forks_but_does_not_rewind(backend):
    model = load_on(backend, accumulator())
    model.run([1, 2])
    other = model.fork()
    with pytest.raises(armnn.InvalidArgumentException, match="cannot be rewound"):
        model.rewind(1)
    model.state = {name: 10 * value for name, value in model.state.items()}
    assert [x.run([1, 2])["total"].tolist() for x in (model, other)] == [[11, 22], [2, 4]]
    model.reset_state()
    assert [x.tolist() for x in model.state.values()] == [[0, 0]]
