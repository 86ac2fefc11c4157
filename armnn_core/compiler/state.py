"""`load(state=...)`: which outputs feed which inputs, and the shapes that those may start with."""

import itertools
import re
from collections.abc import Mapping
from typing import Any

from ..exceptions import InvalidArgumentException
from ..graph.expressions import Expression
from ..graph.network import Network
from ..graph.scope import Scope
from ..graph.tensor import STRING, TensorInfo
from ..plugins.host import logger
from ..runtime.compiled_model import Feedback
from ..runtime.executable import Dimension
from .sources.source import ModelSource

_MOST_STARTS = 32
# How exporters name an input that is state, and then the output that continues it.
_CONVENTIONS = (
    (r"past_key_values(.*)", r"present\1"),
    (r"past_key_values(.*)", r"present_key_values\1"),
    (r"(.*)past(.*)", r"\1present\2"),
    (r"(.*)(?<![a-z])in(?![a-z])(.*)", r"\1out\2"),
    (r"(.*)input(.*(?:state|cache).*)", r"\1output\2"),
    (r"(.*(?:state|cache).*)input(.*)", r"\1output\2"),
    (r"([hc])_?0?", r"\1n"),
    (r"([hc])_?0?", r"\1_n"),
    (r"(.+)", r"\1N"),
    (r"(.+)", r"new_\1"),
    (r"(.+)", r"next_\1"),
    (r"(.+)", r"\1_next"),
    (r"(.*(?:state|cache).*|[hc])", r"\1_out"),
)
_PLAIN_DATA = r"(audio|data|image|signal|wav|x|y)?_?in_?(audio|data|image|signal|wav|x|y|\d)?"


def paired_by_name(source: ModelSource) -> dict[str, str]:
    """`state="auto"`. A pair has conventional names, one dtype, and shapes that can be the same."""
    pairs: dict[str, str] = {}
    for name, info in source.inputs.items():
        for pattern, template in () if re.fullmatch(_PLAIN_DATA, name) else _CONVENTIONS:
            output = match.expand(template) if (match := re.fullmatch(pattern, name)) else ""
            is_free = output in source.outputs and output not in (name, *pairs.values())
            if is_free and _may_follow(source.outputs[output], info):
                pairs[name] = output
                break
    if not pairs:
        raise InvalidArgumentException(
            f'state="auto" finds no output that continues an input; the inputs are '
            f"{', '.join(source.inputs)}, and the outputs {', '.join(source.outputs)}"
        )
    logger.info("state: %s", ", ".join(f"{y} feeds {x}" for x, y in pairs.items()))
    return pairs


def _may_follow(output: TensorInfo, info: TensorInfo) -> bool:
    sizes = zip(output.shape, info.shape) if output.rank == info.rank else ()
    fits = output.rank == info.rank or output == TensorInfo([None], output.dtype)  # Or unknown.
    return output.dtype == info.dtype and fits and all(None in x or x[0] == x[1] for x in sizes)


def feedback_of(
    source: ModelSource, inputs: Mapping[str, TensorInfo], state: Mapping[str, str]
) -> tuple[dict[str, Feedback], tuple[dict[str, int | Dimension], ...]]:
    """The `feedback` and the `starts` of a CompiledModel."""
    _check_pairs(source, inputs, state)
    given = {name: info for name, info in inputs.items() if name not in state}

    def names_of(name: str) -> tuple[str, ...]:
        rank = inputs[name].rank
        return (*source.dimension_names.get(name, ()), *[""] * rank)[:rank]

    named = {x: (name, axis) for name in given for axis, x in enumerate(names_of(name)) if x}
    dimensions = [
        (name, axis)
        for name, info in given.items()
        for axis, size in enumerate(info.shape)
        if size is None and info.dtype != STRING
    ]
    dimensions.sort(key=lambda x: (x[1], given[x[0]].rank < 2))
    feedback: dict[str, Feedback] = {}
    options: dict[str, list[int | Dimension]] = {}
    for name, output in state.items():
        info, names, labels = inputs[name], names_of(name), [""] * inputs[name].rank
        open_axes = [axis for axis, size in enumerate(info.shape) if size is None]
        unknown = [axis for axis in open_axes if names[axis] not in named]
        if len(inner := [axis for axis in unknown if axis]) > 1:
            following = (*source.dimension_names.get(output, ()), *[""] * info.rank)
            axis = max(inner, key=lambda axis: (names[axis] == following[axis], axis))
            raise InvalidArgumentException(
                f'nothing tells the size of axis {axis} of the state "{name}", {info}: give it in '
                "input_shapes, with None for the batch and for the axis that grows"
            )
        for axis in open_axes:
            labels[axis] = f"axis {axis} of {info}" if axis in unknown else names[axis]
            if axis not in unknown:  # A name may lie: exporters reuse them.
                options[labels[axis]] = [named[names[axis]], 0]
            elif axis == 0 and inner:  # Of two unknown axes, the first is more often the batch.
                options[labels[axis]] = [*dimensions, 1, 0]
            else:
                options[labels[axis]] = [0, *dimensions, 1]
        shown = tuple(x if size is None else "" for x, size in zip(names, info.shape))
        feedback[name] = Feedback(output, info, tuple(labels), shown)
    starts = itertools.islice(itertools.product(*options.values()), _MOST_STARTS)
    return feedback, tuple(dict(zip(options, sizes)) for sizes in starts)


def _check_pairs(source: ModelSource, inputs: Mapping[str, TensorInfo], state: object) -> None:
    if not isinstance(state, Mapping):
        raise InvalidArgumentException(f'state maps inputs to outputs, or is "auto": not {state!r}')
    for kind, names, known in ("input", state, inputs), ("output", state.values(), source.outputs):
        if unknown := [name for name in names if name not in known]:
            raise InvalidArgumentException(
                f'state names the {kind} "{unknown[0]}", which does not exist'
            )
    if len(set(state.values())) < len(state):
        raise InvalidArgumentException("state gives one output to two inputs")
    for name, output in state.items():
        if (info := inputs[name]).dtype == STRING:
            raise InvalidArgumentException(f'state "{name}" is {info}; state must hold numbers')
        if info.dtype != source.outputs[output].dtype:
            raise InvalidArgumentException(
                f'state "{name}" is {info}, but "{output}" is {source.outputs[output]}'
            )


def state_axes(network: Network, state: Mapping[str, str], scope: Scope) -> dict[str, Any]:
    """An executable's `growing` and `steady`, from how each output's size follows its input's.

    For `present = concat(past[old, batch], x[new, batch])`, axis 0 has `old + new`, so it grows.
    Axis 1 has `batch` again. It is steady, and starting it empty would only give empty results.
    """
    results = (x for name, x in network.outputs.items() if name not in state.values())
    visible = {size for x in results for size in x.shape if isinstance(size, Expression)}
    growing, steady = set(), set()
    for name, output in state.items():
        shapes = network.inputs[name].shape, network.outputs[output].shape
        for axis, (old, new) in enumerate(zip(*shapes)):
            before, after = (getattr(x, "sample", x) for x in (old, new))
            is_same = scope.knows_equal(old, new) is True
            empties_results = old in visible and old not in _symbols(new)
            if after is None or not (is_same or new == 0 or empties_results):
                growing.add((name, axis))
            if is_same or after is None or (after == before and old not in _symbols(new)):
                steady.add((name, axis))
    return {"growing": frozenset(growing), "steady": frozenset(steady)}


def _symbols(size: object) -> frozenset[object]:
    return size.symbols if isinstance(size, Expression) else frozenset()
