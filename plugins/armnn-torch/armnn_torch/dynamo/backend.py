"""The entry point of `torch.compile(model, backend="armnn")`."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import fx

import armnn_core as armnn

from .partition import partitioned
from .segment import log
from .tracing import Untraceable, traced

# These choose among a file's inputs and outputs, which here the call itself does.
_FILE_OPTIONS = {"model", "input_shapes", "outputs", "signature", "state"}


def compile_graph(
    module: fx.GraphModule,
    example_inputs: Sequence[Any],
    *,
    options: Mapping[str, Any] | None = None,
    mode: str | None = None,
) -> Callable[..., Any]:
    """`options` are those of `load`. The threads are as many as PyTorch's, unless they say."""
    del mode  # It tunes Inductor.
    known = inspect.signature(armnn.load).parameters.keys() - _FILE_OPTIONS
    options = dict(options or {})
    if unknown := sorted(options.keys() - known):
        raise armnn.InvalidArgumentException(
            f'the backend "armnn" has no option "{unknown[0]}"; it has {", ".join(sorted(known))}'
        )
    if "runtime" not in options:
        options.setdefault("threads", torch.get_num_threads())
    try:
        graph = traced(module, example_inputs)
    except Untraceable as reason:
        log.warning("PyTorch runs this graph, because %s", reason)
        return module.forward
    forward = partitioned(graph, options).forward
    return torch.no_grad()(forward) if torch.is_grad_enabled() else forward
