"""Strings as tensors, and the operators on text, against ONNX Runtime."""

import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import armnn_core as armnn
from tests.support.onnx_models import (
    Fixed,
    assert_same,
    declared,
    model_of,
    node,
    one_node,
    onnx_runtime,
    run_on,
)


def text(*items):
    return np.array(items, object)


WORDS = text(["b", "a", "Größe"], ["", "a", "日本語"])
LINES = text("The cat, the hat", "", "  über  ß,,İx 日本語 a ", "ab-abc;abcd")
TOKENS = {"mark": 0, "mincharnum": 1, "pad_value": "#"}
GRAMS = {"ngram_counts": [0, 2, 6], "ngram_indexes": [4, 0, 1, 3, 2], "min_gram_length": 1}
GRAMS |= {"pool_strings": [*"ab", *"ab", *"bb", *"abb"], "weights": [1.0, 2, 3, 4, 5]}
NUMBERS = np.float32([0, -0.0, 1.5, 1 / 3, 1e-9, 123456789, np.nan, np.inf, -np.inf])
CASES = [
    ("Transpose", [WORDS], {}),
    ("Concat", [WORDS, Fixed(WORDS)], {"axis": 1}),
    ("Gather", [WORDS[0], np.int64(-1)], {}),
    ("Gather", [Fixed(text(*map(str, range(1000)))), np.int64([[999, -2]])], {}),
    ("GatherND", [WORDS, np.int64([1, 2])], {}),
    ("Slice", [WORDS, Fixed([1]), Fixed([3]), Fixed([1])], {}),
    ("Expand", [WORDS[0], Fixed([2, 3])], {}),
    ("Tile", [WORDS, Fixed([2, 1])], {}),
    ("ScatterElements", [WORDS, np.int64([[1, 0, 1]]), WORDS[:1, ::-1]], {}),
    ("Where", [np.array([True, False, True]), WORDS, Fixed(text("x"))], {}),
    ("Equal", [WORDS, Fixed(text("a"))], {}),
    ("Compress", [WORDS, np.array([True, False, True])], {"axis": 1}),
    ("OneHot", [np.int64([0, 2]), Fixed(np.int64(3)), text("off", "on")], {}),
    ("Unique", [WORDS], {"outputs": "y,a,b,c"}),
    ("Cast", [NUMBERS], {"to": 8}),
    ("Cast", [np.int64([-3, 2**62 + 1])], {"to": 8}),
    ("Cast", [np.array([True, False])], {"to": 8}),
    ("Cast", [text("1.5", " -2e3x", "INF", "nan", ".5")], {"to": 1}),
    ("Cast", [text("-7", "9007199254740993", "3.9")], {"to": 7}),
    ("StringConcat", [WORDS, Fixed(WORDS[1])], {}),
    ("StringSplit", [LINES], {"outputs": "y,n"}),
    ("StringSplit", [LINES], {"outputs": "y,n", "maxsplit": 1}),
    ("StringSplit", [LINES], {"outputs": "y,n", "delimiter": ",", "maxsplit": 1}),
    ("RegexFullMatch", [WORDS], {"pattern": r"\p{Han}+|[[:lower:]]|\w{3,}"}),
    *(
        ("StringNormalizer", [x], {"locale": locale, **attributes})
        for locale in ("C", "C.UTF-8")
        for x, attributes in [
            (LINES, {"case_change_action": "UPPER"}),
            (LINES, {"case_change_action": "LOWER"}),
            (WORDS[:1], {"stopwords": ["A", "GRÖßE"]}),
            (WORDS[0, :2], {"stopwords": ["a", "b"], "is_case_sensitive": 1}),
        ]
    ),
    *(
        ("com.microsoft.Tokenizer", [x], TOKENS | attributes)
        for x, attributes in [
            (LINES, {"tokenexp": "[a-zA-Z0-9_]+", "mincharnum": 2}),
            (LINES, {"tokenexp": "a|ab|abc|.", "mark": 1}),
            (LINES.reshape(2, 2), {"separators": [" ", ",|;", "-"], "mincharnum": 2}),
            (LINES, {"tokenexp": r"\b\w\w+\b"}),
            (LINES, {"tokenexp": "[^a-c ]+"}),
            (LINES, {"separators": [""], "mark": 1}),
            (LINES[1:2], {"separators": [" "]}),
        ]
    ),
    ("com.microsoft.MurmurHash3", [LINES], {"seed": 7, "positive": 0}),
    ("com.microsoft.MurmurHash3", [np.int32([0, -1, 77])], {}),
    ("com.microsoft.MurmurHash3", [np.float64([0.5])], {}),
    *(
        ("TfIdfVectorizer", [x], GRAMS | {"mode": mode, "max_gram_length": 3, "max_skip_count": 2})
        for x in (text([*"abbcabab"], [*"bbbbxaxb"]), text(*"ab"))
        for mode in ("TF", "IDF", "TFIDF")
    ),
]


@pytest.mark.parametrize(("operator", "operands", "attributes"), CASES)
def test_operators_agree(operator, operands, attributes):
    model, feeds = one_node(operator, *operands, **attributes)
    assert_same(run_on("CpuRef", model, feeds), onnx_runtime(model)(feeds))


@pytest.fixture(scope="module")
def counter():
    nodes = [
        node("com.microsoft.Tokenizer", "x", "words", separators=[" ", "c+"], **TOKENS),
        node(
            "TfIdfVectorizer", "words", "y", mode="TF", max_gram_length=3, max_skip_count=1, **GRAMS
        ),
    ]
    model = model_of(nodes, [declared("x", [None], object)], "words,y").SerializeToString()
    with armnn.load(model) as loaded:
        yield pickle.loads(pickle.dumps(loaded)), onnx_runtime(model)


@given(lines=st.lists(st.text("ab cé", max_size=20), min_size=1, max_size=4))
def test_any_lines_are_counted_alike(counter, lines):
    model, oracle = counter
    assert_same(list(model.run(lines).values()), oracle({"x": text(*lines)}))


def test_strings_may_be_given_in_any_form():
    model, _ = one_node("Identity", text("", ""))
    with armnn.load(model) as loaded:
        for x in (
            ["é", "nan"],
            np.array(["é", "nan"]),
            text("é".encode(), np.nan),
            text("é", np.nan),
        ):
            assert_same(loaded.run(x)["y"], text("é", "nan"))
        with pytest.raises(armnn.InvalidArgumentException, match="the model takes strings"):
            loaded.run(np.float32([1, 2]))


def test_each_call_is_answered_for_its_own_strings():
    then, otherwise = (
        model_of([node("Constant", "", "k", value_string=x)], (), "k").graph for x in ("yes", "no")
    )
    nodes = [
        node("Equal", "x,key", "same"),
        node("If", "same", "y", then_branch=then, else_branch=otherwise),
    ]
    model = model_of(nodes, [declared("x", [1], object)], "y", {"key": text("k7")})
    with armnn.load(model.SerializeToString()) as loaded:
        answers = [loaded.run([f"k{i}"])["y"].item() for i in range(9)]
    assert answers == [*["no"] * 7, "yes", "no"]


@pytest.mark.parametrize(
    ("operator", "attributes", "message"),
    [
        ("Cast", {"to": 1}, "'b' cannot be read as float32"),
        ("RegexFullMatch", {"pattern": "(a"}, "not a regular expression"),
        ("ReduceMax", {}, "takes no strings"),
        ("Neg", {}, "does not take string"),
    ],
)
def test_misuse_is_named(operator, attributes, message):
    model, feeds = one_node(operator, WORDS, **attributes)
    with pytest.raises(armnn.ArmnnException, match=message):
        run_on("CpuRef", model, feeds)


def test_an_older_plugin_is_offered_no_strings(register):
    register(armnn.backend.FunctionBackend("Old", {"Permute": lambda layer, x: x.T}), (1, 1))
    model, feeds = one_node("Transpose", WORDS)
    with armnn.load(model, backends=["Old", "CpuRef"]) as loaded:
        assert_same(loaded.run(feeds)["y"], WORDS.T)
        assert [x.backend for x in loaded.placement] == ["CpuRef"]
