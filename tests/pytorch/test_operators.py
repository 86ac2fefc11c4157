"""Operators against PyTorch, for arguments that Hypothesis draws and for PyTorch's own samples."""

import dis
import functools
import itertools

import pytest
import torch
from hypothesis import given, reject, settings
from hypothesis import strategies as st
from torch.fx.experimental.proxy_tensor import make_fx
from torch.nn import functional
from torch.testing import assert_close
from torch.utils._pytree import tree_flatten, tree_leaves, tree_unflatten

from armnn_core.compiler.parsing import ParseOptions
from armnn_torch.call import Refusal, parameters
from armnn_torch.dynamo.conversion import graph_of
from armnn_torch.dynamo.ports import Ports
from armnn_torch.graph import Node, argument_name
from armnn_torch.lowering import lacking_operators, rule_for
from armnn_torch.operators import RULES
from armnn_torch.source import TorchSource
from tests.pytorch.support import copied
from tests.support.backends import load_on

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("inference")]
FLAGS = st.booleans()
DTYPES = st.sampled_from(
    [torch.float32, torch.float64, torch.int64, torch.int32, torch.uint8, torch.bool]
)


def drawn(test):
    """Tracing an example takes PyTorch up to a second."""
    return settings(max_examples=20)(given(st.data())(test))


def ours(traced, inputs):
    ports = Ports(graph_of(traced.graph), list(traced.graph.find_nodes(op="placeholder")), {})
    with load_on("CpuRef", TorchSource(ports.program, ParseOptions())) as model:
        return ports.results(model.run(*ports.arrays(inputs)))


def check(data, function, *inputs):
    """With fixed or open sizes, and as `torch.export` traces it or with core operators only."""
    try:
        expected = tree_leaves(function(*copied(inputs)))
    except (RuntimeError, IndexError, ValueError):
        reject()
    mode, pre_dispatch = data.draw(st.sampled_from(["fake", "fake", "symbolic"])), data.draw(FLAGS)
    tracer = make_fx(
        lambda *xs: tree_leaves(function(*xs)), tracing_mode=mode, pre_dispatch=pre_dispatch
    )
    results = ours(tracer(*copied(inputs)), inputs)
    assert_close(results, expected, rtol=1e-4, atol=1e-5, equal_nan=True)


def numbers(data, count, low, high):
    return data.draw(st.lists(st.integers(low, high), min_size=count, max_size=count))


def tensor(shape, dtype=torch.float32):
    x = torch.randn(shape) * 3
    return (x.abs() if dtype == torch.uint8 else x > 0 if dtype == torch.bool else x).to(dtype)


@pytest.mark.parametrize(
    "name",
    ["add", "sub", "mul", "div", "floor_divide", "remainder", "fmod", "maximum", "lt", "eq", "pow"],
)
@drawn
def test_type_promotion_and_broadcasting(name, data):
    shape = numbers(data, 3, 1, 3)
    a, b = (
        tensor(
            [n if data.draw(FLAGS) else 1 for n in shape[data.draw(st.integers(0, 3)) :]],
            data.draw(DTYPES),
        )
        for _ in range(2)
    )
    if name != "maximum" and data.draw(FLAGS):
        number = data.draw(st.sampled_from([3, 2, 0.5, -1.25]))
        check(data, lambda x: getattr(torch, name)(x, number), a)
    else:
        check(data, getattr(torch, name), a, b)


@drawn
def test_convolution(data):
    count, groups = data.draw(st.integers(1, 3)), data.draw(st.integers(1, 3))
    inputs, outputs = numbers(data, 2, 1, 2)
    options = {name: numbers(data, count, 1, 2) for name in ("stride", "dilation")}
    options |= {"padding": numbers(data, count, 0, 2), "groups": groups}
    if transposed := data.draw(FLAGS):
        options["output_padding"] = [data.draw(st.integers(0, n - 1)) for n in options["stride"]]
    elif data.draw(FLAGS):
        options |= {"padding": "same", "stride": 1}
    channels = (groups * inputs, outputs) if transposed else (groups * outputs, inputs)
    x = tensor([*[2] * data.draw(FLAGS), groups * inputs, *numbers(data, count, 4, 7)])
    function = getattr(functional, f"conv{'_transpose' * transposed}{count}d")
    weights, bias = tensor([*channels, *numbers(data, count, 1, 4)]) / 9, tensor([groups * outputs])
    check(data, functools.partial(function, **options), x, weights, bias)


@pytest.mark.parametrize("kind", ["max", "avg", "adaptive_avg"])
@drawn
def test_pooling(kind, data):
    count = data.draw(st.integers(1, 3))
    kernel, options = numbers(data, count, 1, 4), {}
    if kind != "adaptive_avg":
        options = {"stride": numbers(data, count, 1, 3), "ceil_mode": data.draw(FLAGS)}
        options["padding"] = [data.draw(st.integers(0, n // 2)) for n in kernel]
    if kind == "max":
        options |= {"dilation": numbers(data, count, 1, 2), "return_indices": data.draw(FLAGS)}
    elif kind == "avg":
        options["count_include_pad"] = data.draw(FLAGS)
        options |= {"divisor_override": 5} if count > 1 and data.draw(FLAGS) else {}
    x = tensor([*[2] * data.draw(FLAGS), 3, *numbers(data, count, 4, 9)])
    check(data, lambda x: getattr(functional, f"{kind}_pool{count}d")(x, kernel, **options), x)


@pytest.mark.parametrize(
    "mode", ["nearest", "nearest-exact", "linear", "bilinear", "bicubic", "trilinear"]
)
@drawn
def test_interpolation(mode, data):
    count = {"linear": 1, "trilinear": 3}.get(mode, 2)
    factors = st.sampled_from([0.4, 0.5, 0.75, 1.0, 1.1, 1.5, 2.0, 2.3, 3.0])
    options = {"size": numbers(data, count, 1, 14)}
    if data.draw(FLAGS):
        options = {"scale_factor": [data.draw(factors) for _ in range(count)]}
    if "nearest" not in mode:
        options |= {"align_corners": data.draw(FLAGS), "antialias": count == 2 and data.draw(FLAGS)}
    x = tensor([2, data.draw(st.sampled_from([1, 3, 8])), *numbers(data, count, 3, 9)])
    check(data, functools.partial(functional.interpolate, mode=mode, **options), x)


@pytest.mark.parametrize("writes", [False, True])
@drawn
def test_indexing(writes, data):
    x, lists = tensor([4, 5, 4, 6]), [torch.tensor([2, -1]), torch.tensor([[1], [-4]])]
    bounds = st.one_of(st.none(), st.integers(-7, 7))
    parts = st.one_of(
        st.integers(-4, 3),
        st.builds(slice, bounds, bounds, st.integers(1, 3)),
        st.sampled_from([None, slice(None), "row", "column"]),
    )
    key = data.draw(st.lists(parts, min_size=1, max_size=4))

    def function(x, row, column):
        index = tuple({"row": row, "column": column}[k] if isinstance(k, str) else k for k in key)
        if not writes:
            return x[index] + 0
        y = x + 0
        y[index] = y[index] * 2 + 1
        return y

    check(data, function, x, *lists)


VIEWS = [
    lambda x: x.transpose(0, -1),
    lambda x: x[1:],
    lambda x: x[..., ::2],
    lambda x: x.unsqueeze(1),
    lambda x: x.reshape(-1, 2),
    lambda x: x.flatten(),
    lambda x: x.contiguous(),
    lambda x: x.chunk(2)[-1],
    lambda x: x.unbind(-1)[0],
    lambda x: x.diagonal(),
]


@drawn
def test_writes_through_chains_of_views(data):
    steps = data.draw(
        st.lists(st.tuples(st.sampled_from(VIEWS), st.integers(0, 2), FLAGS), max_size=6)
    )

    def function(x):
        tensors = [x + 0]
        for view, back, writes in steps:
            tensors.append(view(tensors[max(len(tensors) - 1 - back, 0)]))
            if writes:
                tensors[-1].mul_(2).add_(1)
        return [y + 0 for y in tensors]

    check(data, function, tensor([4, 6, 4]))


@pytest.mark.parametrize(
    "name", ["sum", "mean", "amax", "var", "logsumexp", "any", "argmin", "prod"]
)
@drawn
def test_reductions(name, data):
    x = tensor(numbers(data, data.draw(st.integers(0, 3)), 1, 4), data.draw(DTYPES))
    dims = data.draw(
        st.one_of(st.integers(-3, 2), st.lists(st.integers(-3, 2), min_size=1, max_size=2))
    )
    dims, keepdim = (
        dims[0] if name in ("argmin", "prod") and isinstance(dims, list) else dims,
        data.draw(FLAGS),
    )
    check(data, lambda x: getattr(torch, name)(x, dims, keepdim=keepdim), x)


@drawn
def test_scatter_reduce(data):
    dim, include_self = data.draw(st.integers(-2, 1)), data.draw(FLAGS)
    how = data.draw(st.sampled_from(["sum", "prod", "mean", "amax", "amin"]))
    x, source = (tensor([4, 4], dtype) for dtype in [data.draw(DTYPES)] * 2)
    index = torch.randint(4, numbers(data, 2, 1, 4))
    check(
        data,
        lambda x, i, y: x.scatter_reduce(dim, i, y, how, include_self=include_self),
        x,
        index,
        source,
    )


@drawn
def test_padding(data):
    mode = data.draw(st.sampled_from(["constant", "reflect", "replicate", "circular"]))
    amounts = numbers(data, 4, 0 if mode == "circular" else -1, 3)
    value = 1.5 if mode == "constant" else None
    check(data, lambda x: functional.pad(x, amounts, mode, value), tensor([2, 2, 4, 5]))


@drawn
def test_attention(data):
    (count, length), (key_heads, group) = numbers(data, 2, 1, 5), numbers(data, 2, 1, 2)
    inputs = [
        tensor([2, key_heads * group, count, 8]) / 3,
        *tensor([2, 2, key_heads, length, 8]) / 3,
    ]
    options = {"enable_gqa": True, "scale": data.draw(st.sampled_from([None, 0.7]))}
    if data.draw(FLAGS):
        shape = data.draw(
            st.sampled_from([(count, length), (2, 1, 1, length), (2, 1, count, length)])
        )
        inputs.append(tensor(shape, data.draw(st.sampled_from([torch.bool, torch.float32]))))
    else:
        options["is_causal"] = data.draw(FLAGS)
    check(
        data, functools.partial(functional.scaled_dot_product_attention, **options), *copied(inputs)
    )


@drawn
def test_attention_keeps_a_nan(data):
    """With fewer keys than a vector holds, PyTorch's own kernel loses it."""
    queries, keys, mask = tensor([1, 2, 3, 8]), tensor([1, 2, 64, 8]), tensor([3, 64], torch.bool)
    queries[0, 0, 0, 0], mask[1] = torch.nan, False
    check(data, functional.scaled_dot_product_attention, queries, keys / 9, keys, mask)


@drawn
def test_sorting(data):
    x, dim, descending = tensor([3, 6]), data.draw(st.integers(-2, 1)), data.draw(FLAGS)
    x[0, data.draw(st.integers(0, 5))] = torch.nan
    check(data, lambda x: x.round().sort(dim=dim, descending=descending, stable=True), x)
    check(data, lambda x: x.topk(2, dim, descending), x)


def _sampled_operators():
    from torch.testing._internal.common_methods_invocations import op_db

    # Their results are not defined to the last element, or they have tests of their own above.
    undefined = ("empty", "rand", "dropout", "sort", "topk")
    for operator in op_db:
        name = operator.aten_name or operator.name.rpartition(".")[2]
        is_plain = not operator.name.startswith(("masked.", "sparse.", "linalg.d"))
        if name in RULES and is_plain and not any(word in name for word in undefined):
            yield pytest.param(operator, id=operator.full_name)


@pytest.mark.parametrize("operator", list(_sampled_operators()))
def test_pytorchs_own_samples(operator):
    compared = 0
    for dtype, count in (torch.float32, 8), (torch.int64, 2), (torch.bool, 2):
        if dtype in operator.supported_dtypes("cpu"):
            samples = list(itertools.islice(operator.sample_inputs("cpu", dtype), 200))
            for sample in samples[:: max(len(samples) // count, 1)]:
                compared += _compare_sample(operator, sample)
    if not compared:
        pytest.skip("no sample can be traced, or each has a form that is refused")


def _compare_sample(operator, sample):
    leaves, tree = tree_flatten((sample.input, sample.args, sample.kwargs))
    inputs = [x.clone() for x in leaves if isinstance(x, torch.Tensor)]

    def function(*tensors):
        given = iter(tensors)
        x, arguments, options = tree_unflatten(
            [next(given) if torch.is_tensor(x) else x for x in leaves], tree
        )
        return list(filter(torch.is_tensor, tree_leaves(operator.op(x, *arguments, **options))))

    try:
        expected = function(*copied(inputs))
        traced = make_fx(
            function,
            tracing_mode="symbolic" if "nonzero" in operator.name else "fake",
            pre_dispatch=True,
        )(*copied(inputs))
    except (RuntimeError, AssertionError):
        return False
    if not expected or lacking_operators(graph_of(traced.graph)):
        return False
    try:
        assert_close(ours(traced, inputs), expected, rtol=1e-4, atol=1e-4, equal_nan=True)
    except Refusal:
        return False
    return True


def _overloads():
    for name in torch._C._dispatch_get_all_op_names():
        namespace, _, rest = name.partition("::")
        packet, _, overload = rest.partition(".")
        if namespace == "aten":
            operator = getattr(getattr(torch.ops.aten, packet), overload or "default")
            yield operator, rule_for(Node("", str(operator), {}, ()))


def test_the_core_set_has_rules():
    """All but gradients, those on complex numbers, and those about a tensor's memory."""
    lacking = {x.__name__ for x, rule in _overloads() if torch.Tag.core in x.tags and not rule}
    assert {name.partition(".")[0] for name in lacking if "backward" not in name} == {
        *("_fft_c2r", "_fft_r2c", "resize_"),
        *("sym_is_contiguous", "sym_storage_offset", "sym_stride"),
    }


def test_rules_have_the_defaults_of_their_schemas():
    """A file leaves out the arguments that have their defaults."""

    def plain(value):
        value = list(value) if isinstance(value, tuple) else value
        return value[0] if isinstance(value, list) and len(set(value)) == 1 else value

    wrong = []
    for operator, rule in _overloads():
        for argument in operator._schema.arguments if rule else ():
            parameter = parameters(rule).get(argument_name(argument.name))
            if parameter and argument.has_default_value():
                default = 0 if argument.default_value == "valid" else plain(argument.default_value)
                if plain(parameter.default) != default and (default, parameter.default) != (
                    [],
                    None,
                ):
                    wrong.append((str(operator), argument.name))
    assert wrong == []


def test_rules_read_all_their_parameters():
    for name, rule in RULES.items():
        code = getattr(rule, "func", rule).__code__
        read = [x.argval for x in dis.get_instructions(code) if "STORE" not in x.opname]
        assert set(parameters(rule)) <= set(tree_leaves(read)), name
