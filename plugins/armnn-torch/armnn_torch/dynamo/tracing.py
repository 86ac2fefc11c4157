"""From Dynamo's graph of Python calls to one of ATen operators, as `torch.export` would make it."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import fx
from torch._dynamo.source import AttrSource
from torch._dynamo.utils import to_fake_tensor
from torch._guards import detect_fake_mode
from torch.amp.autocast_mode import _enter_autocast, _exit_autocast
from torch.fx.experimental.proxy_tensor import make_fx
from torch.fx.experimental.symbolic_shapes import guard_scalar
from torch.utils._pytree import tree_leaves

from .conversion import IS_WEIGHT

_SET_GRAD = torch._C._set_grad_enabled
_SETTINGS = (_SET_GRAD, _enter_autocast, _exit_autocast)


class Untraceable(Exception):
    """The whole graph must run in PyTorch. The message says why."""


def traced(module: fx.GraphModule, inputs: Sequence[Any]) -> fx.GraphModule:
    """A graph with the same inputs, in which no node changes a setting or a tensor's shape.

    An in-place operator stays, but its result is not used: later nodes read what it has changed.
    """
    _check(module, inputs)
    _fix_float_attributes(module)
    fake_mode = detect_fake_mode(inputs)
    fakes = [to_fake_tensor(x, fake_mode) if isinstance(x, torch.Tensor) else x for x in inputs]
    # Before dispatch, `linear` and attention are still whole. But `vmap` is only resolved after it.
    has_vmap = any("_functorch" in _module_of(node) for node in module.graph.nodes)
    tracer = make_fx(
        module, tracing_mode="symbolic", pre_dispatch=not has_vmap, _allow_non_fake_inputs=True
    )
    result: fx.GraphModule = tracer(*fakes)
    for node, x in zip(result.graph.find_nodes(op="placeholder"), inputs, strict=True):
        is_buffer = getattr(x, "_dynamo_static_input_type", None) is not None
        node.meta[IS_WEIGHT] = isinstance(x, torch.nn.Parameter) or is_buffer
    for node in reversed(result.graph.nodes):
        if node.target in _SETTINGS:
            result.graph.erase_node(node)
    for node in result.graph.nodes:
        _normalize(node)
    return result


def _module_of(node: fx.Node) -> str:
    return getattr(node.target, "__module__", None) or ""


def _check(module: fx.GraphModule, inputs: Sequence[Any]) -> None:
    for x in inputs:
        if type(x) in (torch.Tensor, torch.nn.Parameter):
            if x.device.type != "cpu" or x.layout != torch.strided or x.is_quantized:
                raise Untraceable("not all of its inputs are dense CPU tensors")
        elif not isinstance(x, int | float | torch.SymInt | torch.SymFloat | torch.SymBool):
            raise Untraceable(f"it has an input of the type {type(x).__name__}")
    grad_mode, autocast = torch.is_grad_enabled(), torch.is_autocast_enabled("cpu")
    for node in module.graph.nodes:
        for x in tree_leaves(node.meta.get("example_value")):
            is_new = isinstance(x, torch.Tensor) and node.op not in ("placeholder", "get_attr")
            if is_new and x.requires_grad and (grad_mode or x.grad_fn):
                raise Untraceable("it needs gradients; for inference, use torch.no_grad()")
        if node.target is _SET_GRAD:
            grad_mode = node.args[0]
        elif node.target is _enter_autocast:
            autocast |= (*node.args, None, None, True)[2] is not False
        elif "inference_mode" in str(node.target):
            raise Untraceable("it enters torch.inference_mode(); do that outside the compiled code")
    if autocast:
        raise Untraceable("it uses autocast")
    if grad_mode != torch.is_grad_enabled():
        raise Untraceable("it switches gradients on or off for the code after it")


def _fix_float_attributes(module: fx.GraphModule) -> None:
    """With `dynamic=True`, Dynamo makes an input of each float, even of a layer's epsilon.

    Those that are attributes become constants again, with a guard that notices any change.
    """
    for node in module.graph.find_nodes(op="placeholder"):
        argument = node.meta.get("grapharg")
        if argument and argument.pass_arg_as_tensor and _is_attribute(argument.source):
            for user in list(node.users):
                if user.target == "item":
                    user.replace_all_uses_with(guard_scalar(user.meta["example_value"]))
                    module.graph.erase_node(user)
    module.recompile()


def _is_attribute(source: Any) -> bool:
    while source and not isinstance(source, AttrSource):
        source = getattr(source, "base", None)
    return source is not None


def _normalize(node: fx.Node) -> None:
    target = node.target
    if not isinstance(target, torch._ops.OpOverload) or target.namespace != "aten":
        return
    name, overload = target.__name__.split(".")
    if not name.endswith("_") or (name.endswith("__") and not name.startswith("__i")):
        return
    x = node.args[0]
    if torch.Tag.inplace_view in target.tags:  # Such as `unsqueeze_`.
        if name in ("resize_", "resize_as_", "set_") or x.op == "placeholder":
            raise Untraceable(f"it changes the shape or the memory of a tensor with {name}")
        node.target = getattr(getattr(torch.ops.aten, name[:-1]), overload)
    elif isinstance(x, fx.Node):
        node.replace_all_uses_with(x)
