"""Each architecture agrees with eager PyTorch at three shapes, with every layer on CpuAcc."""

import pytest
import torch

from tests.pytorch.architectures import BATCH, CASES
from tests.pytorch.support import assert_near, loads, messages, run, saved
from tests.support.backends import load_on

pytestmark = [
    pytest.mark.slow,
    pytest.mark.usefixtures("inference"),
    pytest.mark.parametrize("name", CASES),
]
TRANSFORMERS = {"vit", "swin", "eva", *list(CASES)[list(CASES).index("bert") :]}


def check_layers(name, models):
    places = [place for model in models for place in model.placement]
    assert {place.backend for place in places} == {"CpuAcc"}
    assert any(place.type == "Attention" for place in places) == (name in TRANSFORMERS)


def test_a_saved_program(name):
    case = CASES[name]
    module, calls = case.module(), [case.inputs(*shape) for shape in case.shapes]
    with load_on("CpuAcc", saved(module, calls[0], case.dynamic)) as model:
        for inputs in calls:
            assert_near(run(model, *inputs), module(*inputs))
            check_layers(name, [model])


def test_a_compiled_module(name):
    case = CASES[name]
    module = case.module()
    options = {"backends": ["CpuAcc", "CpuRef"]}
    # Tracing is slow with needlessly open sizes, and PyTorch traces again for a batch of 1.
    dynamic = None if case.dynamic == (BATCH,) else True
    shapes = [x if x[:2] == (1, 1) else (x[0] + 1, *x[1:]) for x in case.shapes]
    compiled = torch.compile(module, backend="armnn", dynamic=dynamic, options=options)
    with loads() as models, messages("armnn.torch") as fallbacks:
        for inputs in (case.inputs(*shape) for shape in shapes):
            torch._dynamo.maybe_mark_dynamic(inputs[0], 0)
            assert_near(compiled(*inputs), module(*inputs))
            check_layers(name, models)
    assert fallbacks == []
