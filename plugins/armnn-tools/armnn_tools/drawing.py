"""A placement as a Graphviz drawing."""

import itertools
from collections.abc import Iterator, Sequence

from armnn_core import Placement, Tensor

from .terminal import printable

_COLOURS = ("#a6cee3", "#b2df8a", "#fdbf6f", "#cab2d6", "#fb9a99", "#ffff99")
_LONGEST_LINE = 60


def draw(placement: Sequence[Placement]) -> str:
    """DOT source with a box for each layer. An edge between two backends is dashed."""
    computing = [place for place in placement if place.type != "MemCopy"]
    return "\n".join(["digraph model {", *(f"  {x};" for x in _statements(computing)), "}\n"])


def _statements(placement: Sequence[Placement]) -> Iterator[str]:
    colours = dict(zip(dict.fromkeys(x.backend for x in placement), itertools.cycle(_COLOURS)))
    nodes = (f"n{number}" for number in itertools.count())
    sources: dict[Tensor, str] = {}
    homes: dict[Tensor, str] = {}
    read = {tensor for place in placement for tensor in place.layer.inputs}

    yield 'node [fontname="sans-serif", fontsize=10]'
    yield 'edge [fontname="sans-serif", fontsize=9]'
    for place in placement:
        node, label = next(nodes), _label(place.type, place.name, place.backend)
        yield f'{node} [{label}, shape=box, style=filled, fillcolor="{colours[place.backend]}"]'
        for tensor in place.layer.inputs:
            if tensor.data is not None:
                continue
            if tensor not in sources:
                sources[tensor] = next(nodes)
                yield f"{sources[tensor]} [{_label(tensor.name)}]"
            style = "solid" if homes.get(tensor, place.backend) == place.backend else "dashed"
            yield f"{sources[tensor]} -> {node} [{_label(tensor.info)}, style={style}]"
        for tensor in place.layer.outputs:
            sources[tensor], homes[tensor] = node, place.backend
            if tensor not in read:
                end = next(nodes)
                yield f"{end} [{_label(tensor.name)}]"
                yield f"{node} -> {end} [{_label(tensor.info)}]"


def _label(*lines: object) -> str:
    """Graphviz gives a meaning to backslashes, quotes and HTML entities."""
    escapes = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})
    shown = (
        x if len(x) <= _LONGEST_LINE else "..." + x[-_LONGEST_LINE:] for x in map(printable, lines)
    )
    return 'label="' + "\\n".join(line.translate(escapes) for line in shown) + '"'
