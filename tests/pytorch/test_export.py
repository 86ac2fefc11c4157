"""Programs as `torch.export.save` writes them."""

import dataclasses
import io
from typing import NamedTuple

import numpy as np
import pytest
import torch
import torchvision
from torch import nn
from torch.export import Dim
from torch.testing import assert_close
from torch.utils._pytree import _register_namedtuple, tree_leaves

import armnn_core as armnn
from tests.pytorch.support import copied, run, saved
from tests.support.backends import load_on

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("inference")]
both_forms = pytest.mark.parametrize("decompose", [False, True])


def load(*arguments, **options):
    return load_on("CpuAcc", saved(*arguments, **options))


def _through_a_column(x):
    y = x.clone()
    column = y.t()[1]
    y.add_(1)
    column.mul_(3)
    return y, column


def _through_a_reshape_that_copies(x):
    y = x + 0
    viewed, copy = y.reshape(-1), y.t().reshape(-1)
    viewed[2:7:2] = 9
    copy.neg_()
    return y, viewed, copy


def _through_conversions(x):
    y = x + 0
    same, other = nn.functional.dropout(y.float().contiguous(), training=False), y.double()
    same.relu_()
    other.add_(1)
    return y, other


def _through_parts(x):
    y = x * 2
    left, right = y.chunk(2, 1)
    before = left.sum()
    left.copy_(right)
    y.diagonal().zero_()
    y[y > 1] = 1
    y.unsqueeze_(0)
    return y, before, left.sum()


def _in_a_block_without_gradients(x):
    y = x + 1
    with torch.enable_grad():
        row = y[0].mul_(2)
    row.sub_(1)
    return y


@both_forms
@pytest.mark.parametrize(
    "function",
    [
        _through_a_column,
        _through_a_reshape_that_copies,
        _through_conversions,
        _through_parts,
        _in_a_block_without_gradients,
    ],
)
def test_a_write_shows_in_every_view(function, decompose):
    model = load(function, [torch.randn(5, 4)], [{0: Dim.AUTO}], decompose=decompose)
    for x in torch.randn(5, 4), torch.randn(8, 4):
        assert_close(run(model, x), tree_leaves(function(x)))


@both_forms
def test_updated_buffers_are_state_and_updated_inputs_are_outputs(decompose):
    class Cache(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("rows", torch.randn(4, 3))
            self.register_buffer("count", torch.zeros(1, dtype=torch.int64), persistent=False)

        def forward(self, x):
            self.rows.index_copy_(0, self.count % 4, x.mul_(2)[None])
            self.count += 1
            return self.rows.sum(0)

    model = load(module := Cache(), [torch.randn(3)], decompose=decompose)
    assert list(model.outputs) == ["output", "x.updated"]
    for x in torch.randn(6, 3):
        assert_close(run(model, x), [module(y := x.clone()), y])


class Pair(NamedTuple):
    left: torch.Tensor
    right: torch.Tensor


@dataclasses.dataclass
class Result:
    total: torch.Tensor
    missing: None
    parts: list


_register_namedtuple(Pair, serialized_type_name="Pair")
torch.export.register_dataclass(Result, serialized_type_name="Result")


@pytest.mark.parametrize("strict", [False, True])
def test_nested_arguments_and_their_conditions(strict):
    class Nested(nn.Module):
        def forward(self, pair, factor, *rest, named, **others):
            tensors = [*pair, *rest, named["a"], others["extra"]]
            total = sum(x.sum() if x.shape[0] % 2 else x.mean() for x in tensors)
            return Result(total * factor, None, [pair.left + 1, pair.left.shape[0]])

    x, axes = [torch.randn(3 + 2 * n) for n in range(5)], torch.export.ShapesCollection()
    for tensor in x:
        axes[tensor] = {0: Dim.AUTO}
    arguments = (Pair(*x[:2]), 3, x[2]), {"named": {"a": x[3]}, "extra": x[4]}
    program = torch.export.export(Nested(), *arguments, dynamic_shapes=axes, strict=strict)
    torch.export.save(program, file := io.BytesIO())
    model = load_on("CpuRef", file.getvalue())
    assert list(model.inputs) == ["pair.left", "pair.right", "rest_0", "named.a", "extra"]
    assert list(model.outputs) == ["total", "parts.0", "parts.1"]
    assert_close(run(model, *x), [torch.cat(x).sum() * 3, x[0] + 1, torch.tensor(3)])
    for position in range(5):
        with pytest.raises(armnn.InvalidArgumentException, match="exported for inputs with"):
            run(model, *x[:position], torch.randn(4), *x[position + 1 :])


def test_an_integer_argument_may_be_dynamic():
    def function(x, count):
        return x.repeat(count) if count > 2 else x

    model = load(function, [torch.ones(2), 3], [None, Dim.DYNAMIC])
    assert model.run(np.ones(2, "f"), 5)["output"].shape == (10,)
    with pytest.raises(armnn.InvalidArgumentException):
        model.run(np.ones(2, "f"), 1)


def test_arithmetic_on_sizes():
    def function(x):
        size = x.shape[0]
        half = torch.sym_int(size * 0.5)
        return x[: torch.sym_max(half, 2)] / size**0.5, torch.arange(size, 0, -2) % (size // 3)

    model = load(function, [torch.randn(12)], [{0: Dim.AUTO}])
    for x in map(torch.randn, (12, 7, 31)):
        assert_close(run(model, x), list(function(x)))


def test_branches_loops_and_sizes_from_data():
    def function(x, limit):
        y = torch.cond(x.shape[0] > 4, torch.sin, torch.cos, (x,))
        y = torch.cond(y.sum() > 0, lambda y: y[1:] * 2, lambda y: y.abs(), (y,))
        _, z = torch.while_loop(
            lambda i, z: i < limit, lambda i, z: (i + 1, z * 1.5), (limit * 0, x)
        )
        count = limit.item()
        torch._check(count >= 0)
        return y, z, torch.ones(count), x.nonzero(), *x.round().unique(return_counts=True)

    model = load(function, [torch.rand(6), torch.tensor(2)], [{0: Dim.AUTO}, None])
    for x, limit in (torch.rand(6), 3), (-torch.rand(7), 0), (torch.rand(3), 5):
        assert_close(run(model, x, limit := torch.tensor(limit)), list(function(x, limit)))


@both_forms
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_a_model_in_half_precision_is_computed_in_float32(dtype, decompose):
    module, x = (
        nn.Sequential(nn.Linear(64, 64), nn.Tanh()).to(dtype),
        torch.randn(2, 64, dtype=dtype),
    )
    model = load(module, [x], decompose=decompose)
    assert_close(run(model, x), [module.float()(x.float()).to(dtype)])
    (product,) = (x.layer.descriptor for x in model.placement if x.type == "FullyConnected")
    assert product.bfloat16 == (dtype == torch.bfloat16)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_a_conversion_to_half_precision_rounds(dtype):
    x = torch.cat([torch.randn(999), torch.tensor([torch.nan, -torch.inf, 3.4e38, 1 + 2**-8])])
    model = load(lambda x: x.to(dtype).float(), [x])
    assert_close(run(model, x), [x.to(dtype).float()], rtol=0, atol=0, equal_nan=True)


def test_tied_and_strided_weights():
    module = nn.Sequential(nn.Linear(40, 40), nn.Linear(40, 40), nn.Linear(40, 20))
    module[1].weight, module[2].weight = (
        module[0].weight,
        nn.Parameter(torch.randn(50, 40)[5:45].t()[::2]),
    )
    assert_close(run(load(module, [x := torch.randn(2, 40)]), x), [module(x)])


def test_the_matrices_of_experts_are_not_gathered():
    experts = torch.randn(4, 6, 8)

    def function(x, choices):
        return torch.bmm(experts[choices], x.unsqueeze(-1))

    model = load(function, inputs := (torch.randn(5, 8), torch.randint(4, (5,))))
    assert_close(run(model, *inputs), [function(*inputs)])
    assert "ExpertFullyConnected" in {place.type for place in model.placement}


MODULES = {
    "lstm": lambda: nn.LSTM(8, 6, 2, bidirectional=True, proj_size=4),
    "gru": lambda: nn.GRU(8, 6, 2, bias=False, batch_first=True, bidirectional=True),
    "encoder": lambda: nn.TransformerEncoderLayer(8, 2, 16, batch_first=True),
    "weight_norm": lambda: nn.utils.parametrizations.weight_norm(nn.Conv1d(5, 4, 3), dim=2),
}


@pytest.mark.parametrize("name", MODULES)
def test_modules(name):
    module, x = MODULES[name]().eval(), torch.randn(3, 5, 8)
    assert_close(run(load(module, [x]), x), tree_leaves(module(x)))


@pytest.mark.parametrize("cell", [nn.LSTMCell, nn.GRUCell])
def test_cells(cell):
    module, x = cell(8, 6), torch.randn(3, 8)
    assert_close(
        run(load(module, [x, state := module(x)]), x, state), tree_leaves(module(x, state))
    )


def test_the_operators_of_torchvision():
    def function(features, boxes, scores):
        kept = boxes[torchvision.ops.nms(boxes, scores, 0.3)]
        return torchvision.ops.roi_align(features, [kept], (2, 3), 0.5, aligned=True)

    corners = torch.rand(20, 2) * 10
    inputs = torch.randn(1, 4, 9, 9), torch.cat([corners, corners + 6], 1), torch.rand(20)
    assert_close(run(load(function, inputs), *inputs), [function(*copied(inputs))])


def test_random_numbers():
    model = load(
        lambda x: (torch.rand_like(x), torch.randn(x.shape), torch.randperm(9)), [torch.ones(4000)]
    )
    uniform, normal, order = run(model, torch.ones(4000))
    assert_close(
        [uniform.mean(), normal.std()], [torch.tensor(0.5), torch.tensor(1.0)], rtol=0, atol=0.1
    )
    assert sorted(order.tolist()) == list(range(9))


def test_training_mode_is_refused():
    with pytest.raises(armnn.UnsupportedOperatorException, match=r"call model.eval\(\) first"):
        load(nn.BatchNorm1d(3), [torch.randn(4, 3)])


def test_an_unknown_operator_with_effects_is_not_dropped():
    @torch.library.custom_op("tests::clear", mutates_args=["x"])
    def clear(x: torch.Tensor) -> None:
        x.zero_()

    def function(x):
        clear(y := x + 1)
        return y

    with pytest.raises(armnn.UnsupportedOperatorException, match=r"tests.clear"):
        load(function, [torch.ones(3)])
