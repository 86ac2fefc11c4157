"""`torch.compile(backend="armnn")` as a user calls it."""

import numpy as np
import pytest
import safetensors.torch
import torch
from torch import nn
from torch.nn import functional
from torch.testing import assert_close

import armnn_core as armnn
from tests.pytorch.support import copied, loads, messages

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("inference")]


def compiled(function, **options):
    return torch.compile(function, backend="armnn", **options)


def perceptron():
    return nn.Sequential(nn.Linear(40, 50), nn.LayerNorm(50), nn.GELU(), nn.Linear(50, 3)).eval()


def agree(function, *inputs, **options):
    """The results and the inputs afterwards are PyTorch's. It returns what was logged."""
    ours, theirs = copied(inputs), copied(inputs)
    with messages("armnn.torch") as log:
        assert_close(compiled(function, **options)(*ours), function(*theirs), check_stride=True)
    assert_close(ours, theirs)
    return " ".join(log)


@pytest.mark.parametrize(("dynamic", "graphs"), [(True, 1), (None, 2)])
def test_changing_shapes_compile_nothing_anew(dynamic, graphs):
    fast = compiled(model := perceptron(), dynamic=dynamic)
    with loads() as models, messages("armnn.programs") as programs:
        for shape in (2, 3), (4, 5), (3, 17), (9, 2), (5, 300):
            assert_close(fast(x := torch.randn(*shape, 40)), model(x))
    assert (len(models), len(programs)) == (graphs, graphs)


def test_options_are_those_of_load():
    with loads() as models:
        agree(perceptron(), torch.randn(2, 40), options={"backends": "CpuRef", "threads": 1})
    assert {place.backend for place in models[0].placement} == {"CpuRef"}
    with pytest.raises(Exception, match=r'no option "thread"; it has .*threads'):
        compiled(perceptron(), options={"thread": 1})(torch.randn(2, 40))
    with pytest.raises(armnn.InvalidArgumentException, match="precision"):
        compiled(perceptron(), options={"precision": "fp8"})(torch.randn(2, 40))


@pytest.mark.parametrize("memory_format", [torch.contiguous_format, torch.channels_last])
def test_tensors_pass_without_copies(memory_format, monkeypatch):
    seen, run = [], armnn.Model.run

    def recording(model, *inputs):
        outputs = run(model, *inputs)
        seen.extend([*inputs, *outputs.values()])
        return outputs

    monkeypatch.setattr(armnn.Model, "run", recording)
    x = torch.randn(2, 3, 8, 8).contiguous(memory_format=memory_format)
    y = compiled(model := nn.Conv2d(3, 4, 3))(x)
    assert_close(y, model(x), check_stride=True)
    assert [array.ctypes.data for array in seen] == [x.data_ptr(), y.data_ptr()]
    assert all(array.flags.c_contiguous for array in seen)
    assert x.untyped_storage().resizable()


@pytest.mark.parametrize("dynamic", [False, True])
def test_operators_that_we_lack_run_in_pytorch(dynamic):
    def function(x):
        y = (x * 2).t()[1:]
        z = torch.lgamma(y.abs() + 1).relu_()
        return torch.fft.rfft(z + y).abs().sum(0) / x.shape[0], y

    with loads() as models:
        log = agree(function, torch.randn(6, 4), dynamic=dynamic)
    assert "aten.lgamma.default" in log and "aten.fft_rfft.default" in log
    assert len(models) >= 3


def test_a_form_that_we_refuse_runs_in_pytorch():
    def make():
        torch.manual_seed(1)
        return nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4), nn.Dropout(), nn.Tanh()).train()

    x, fast, model = torch.randn(5, 4), compiled(make()), make()
    with messages("armnn.torch") as log:
        for seed in range(3):
            torch.manual_seed(seed)
            y = fast(x)
            torch.manual_seed(seed)
            assert_close(y, model(x))
    assert "training mode" in " ".join(log)
    assert_close(list(fast.buffers()), list(model.buffers()))
    assert_close(fast.eval()(x), model.eval()(x))


def test_a_call_that_needs_gradients_is_pytorchs():
    fast, x = compiled(model := perceptron()), torch.randn(2, 40)
    with torch.enable_grad(), messages("armnn.torch") as log, loads() as models:
        gradients = [
            torch.autograd.grad(f(x).square().sum(), model.parameters()) for f in (fast, model)
        ]
    assert_close(*gradients, rtol=0, atol=0)
    assert "needs gradients" in log[0] and not models


@pytest.mark.parametrize("how", ["inference_mode", "frozen", "decorated"])
def test_other_ways_to_need_no_gradients(how):
    model, x = perceptron().requires_grad_(how != "frozen"), torch.randn(2, 40)
    function = torch.no_grad()(lambda x: model(x)) if how == "decorated" else model
    with torch.inference_mode() if how == "inference_mode" else torch.enable_grad():
        assert agree(function, x) == ""
        assert torch.is_grad_enabled() == (how != "inference_mode")


def _step(model, **options):
    for weight in model.parameters():
        weight.grad = torch.ones_like(weight)
    torch.optim.Adam(model.parameters(), 0.1, **options).step()


CHANGES = {
    "load_state_dict": lambda model: model.load_state_dict(perceptron().state_dict()),
    "assigning": lambda model: model.load_state_dict(perceptron().state_dict(), assign=True),
    "a step": _step,
    "a fused step": lambda model: _step(model, fused=True),
    "one element of data": lambda model: model[0].weight.data[7, 9].add_(1),
    "new data": lambda model: setattr(model[3].bias, "data", torch.randn(3)),
    "through numpy": lambda model: model[0].weight.detach().numpy()[3].fill(np.random.rand()),
    "an attribute": lambda model: setattr(model[1], "eps", model[1].eps + 0.5),
}


@pytest.mark.parametrize("origin", ["new", "file", "array", "shared"])
@pytest.mark.parametrize("change", CHANGES)
def test_changed_weights_are_noticed(change, origin, tmp_path):
    model, x = perceptron(), torch.randn(2, 40)
    if origin == "file":
        safetensors.torch.save_file(model.state_dict(), tmp_path / "weights")
        model.load_state_dict(safetensors.torch.load_file(tmp_path / "weights"), assign=True)
    elif origin == "array":
        arrays = {
            name: torch.from_numpy(x.numpy().copy()) for name, x in model.state_dict().items()
        }
        model.load_state_dict(arrays, assign=True)
    elif origin == "shared":
        model.share_memory()
    fast = compiled(model, dynamic=True, options={"backends": "CpuRef"})
    for _ in range(2):
        before = fast(x)
        CHANGES[change](model)
        assert_close(after := fast(x), model(x))
        assert not torch.equal(before, after)


def test_a_write_through_an_earlier_array_is_noticed():
    model, x = perceptron(), torch.randn(2, 40)
    array, fast = model[0].weight.detach().numpy(), compiled(model)
    for number in range(2):
        array[number, 1] = 5
        assert_close(fast(x), model(x))


def test_a_change_is_noticed_by_each_graph_that_has_the_weight():
    model, x = perceptron(), torch.randn(2, 40)
    functions = compiled(lambda x: model(x) + 1), compiled(lambda x: model(x) + 2)
    for _ in range(2):
        assert_close([f(x) for f in functions], [model(x) + 1, model(x) + 2])
        model[0].weight.data.mul_(-1)


def test_weights_that_are_only_read_cause_no_new_load():
    fast, x = compiled(model := perceptron()), torch.randn(2, 40)
    with loads() as models:
        for _ in range(3):
            assert_close(fast(x), model(x))
            model.load_state_dict(copied(model.state_dict()))
    assert len(models) == 1


def test_a_weight_that_keeps_changing_becomes_an_input():
    fast, x = compiled(model := perceptron()), torch.randn(2, 40)
    with loads() as models:
        for _ in range(10):
            model[3].bias += 1
            assert_close(fast(x), model(x))
    assert len(models) == 4


def test_modules_of_one_structure_keep_their_own_weights():
    modules, x = [perceptron() for _ in range(3)], torch.randn(2, 40)
    call = compiled(lambda module, x: module(x))
    with loads() as models:
        for module in modules * 2:
            assert_close(call(module, x), module(x))
    assert len(models) == 3


def test_buffers_and_inputs_are_updated_in_place():
    class Cache(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("rows", torch.zeros(4, 3))

        def forward(self, x, position):
            self.rows[position] = x.mul_(2).exp()
            return self.rows.sum(0) + x

    fast, model = compiled(Cache()), Cache()
    for position in 0, 1, 2, -1, 2:
        x = torch.randn(3)
        assert_close((fast(y := x.clone(), position), y), (model(x, position), x))
    assert_close(fast.rows, model.rows)


def test_results_that_are_views_stay_views():
    def function(x):
        y = x + 1
        return y, y[0], x.t()

    y, row, transposed = compiled(function)(x := torch.zeros(2, 3))
    row += 1
    transposed += 5
    assert (y.tolist(), x.sum()) == ([[2, 2, 2], [1, 1, 1]], 30)


def test_numbers_may_change_between_calls():
    def function(x, count, scale):
        return x[:count].softmax(0) * scale + count, x.shape[0] * count

    fast = compiled(function)
    for size, count, scale in (4, 2, 0.5), (5, 3, 1.5), (6, -2, -2.0), (7, 4, 3.25):
        assert_close(fast(x := torch.randn(size), count, scale), function(x, count, scale))


def test_branches_and_sizes_from_data():
    def function(x):
        y = torch.cond(x.sum() > 0, torch.sin, torch.cos, (x,))
        return y[y > 0.3] * 2

    for x in torch.rand(8), -torch.rand(8):
        assert agree(function, x, fullgraph=True) == ""


def test_vmap():
    assert agree(torch.vmap(lambda a, b: a @ b + a.sum()), *torch.randn(2, 5, 3)) == ""


def test_a_bad_index_raises_pytorchs_exception():
    fast, table = compiled(functional.embedding), torch.randn(5, 3)
    for index in 5, -1:
        with pytest.raises(IndexError):
            fast(torch.tensor([index]), table)
    assert_close(fast(torch.tensor([4]), table), table[4:])


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_is_computed_in_float32(dtype):
    model, x = perceptron().to(dtype), torch.randn(2, 40, dtype=dtype)
    with messages("armnn.torch") as log:
        y = compiled(model)(x)
    for layer in model.float().modules():
        if isinstance(layer, torch.nn.Linear) and dtype == torch.bfloat16:
            layer.register_forward_pre_hook(lambda _, given: given[0].to(dtype).float())
    assert_close(y, model(x.float()).to(dtype))
    assert log == []


def test_autocast_is_left_to_pytorch():
    with torch.autocast("cpu"):
        assert "autocast" in agree(perceptron(), torch.randn(2, 40))
