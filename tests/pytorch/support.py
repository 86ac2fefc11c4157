"""The two ways from a module to Arm NN, and how results are compared."""

import contextlib
import functools
import io
import logging
from unittest import mock

import torch
from torch.utils._pytree import tree_leaves, tree_map_only

import armnn_core as armnn
from armnn_torch.dynamo.arrays import as_array, as_tensor


class Function(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *inputs):
        return self.function(*inputs)


def saved(module, inputs, dynamic_shapes=None, *, decompose=False):
    """The bytes of a .pt2 file."""
    module = module if isinstance(module, torch.nn.Module) else Function(module)
    if isinstance(module, Function) and dynamic_shapes is not None:
        dynamic_shapes = (tuple(dynamic_shapes),)
    program = torch.export.export(module, copied(tuple(inputs)), dynamic_shapes=dynamic_shapes)
    torch.export.save(program.run_decompositions() if decompose else program, file := io.BytesIO())
    return file.getvalue()


def copied(tree):
    return tree_map_only(torch.Tensor, torch.clone, tree)


def run(model, *inputs):
    """A loaded model's outputs as a list of tensors, for nested tensors."""
    return list(map(as_tensor, model.run(*map(as_array, tree_leaves(inputs))).values()))


def assert_near(results, expected, bound=1e-4):
    """The relative L2 error of each output."""
    pairs = zip(tree_leaves(results), tree_leaves(expected), strict=True)
    for result, wanted in pairs:
        assert (result.shape, result.dtype) == (wanted.shape, wanted.dtype)
        assert (result.double() - wanted.double()).norm() <= bound * wanted.double().norm()


@contextlib.contextmanager
def messages(logger):
    """The list of what a logger says meanwhile."""
    found, log = [], logging.getLogger(logger)
    handler, level = logging.Handler(), log.level
    handler.emit = lambda record: found.append(record.getMessage())
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        yield found
    finally:
        log.removeHandler(handler)
        log.setLevel(level)


@contextlib.contextmanager
def loads():
    """The list of the models that are loaded meanwhile."""
    models, load = [], armnn.load

    @functools.wraps(load)
    def recording(*arguments, **options):
        models.append(load(*arguments, **options))
        return models[-1]

    with mock.patch.object(armnn, "load", recording):
        yield models
