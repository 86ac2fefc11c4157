"""Cuts a graph into the segments that we run, and the operators that PyTorch runs between them.

The order of the nodes is kept, because some work in place. Views and arithmetic on sizes cost
nothing and belong to no side: each side repeats those that it needs. So a segment takes and gives
only whole tensors, and whatever was a view of something in PyTorch still is.
"""

import operator
from collections.abc import Collection, Mapping
from functools import partial
from typing import Any

import torch
from torch import fx

from ..aliasing import Operator, is_view
from ..element_types import DTYPES
from ..graph import Graph, Node, names_in
from ..lowering import lack
from ..operators.generators import RANDOM
from .conversion import IS_WEIGHT, graph_of, is_part, is_subgraph, results_of
from .segment import Segment, log


def partitioned(
    module: fx.GraphModule, options: Mapping[str, Any], refused: Mapping[str, str] | None = None
) -> fx.GraphModule:
    """`module` with segments in the place of our nodes. `refused` says why not of some, by name."""
    return _Partition(module, options, refused or {}).module


class _Partition:
    def __init__(
        self, module: fx.GraphModule, options: Mapping[str, Any], refused: Mapping[str, str]
    ) -> None:
        self._source, self._options = module, options
        self._graph = graph_of(module.graph)
        self._nodes = {node.name: node for node in self._graph.nodes}
        self._free: set[fx.Node] = set()
        self._written: set[fx.Node] = set()
        steps = self._steps(refused)

        # What a segment must give is known once all later steps have said what they read.
        read: set[fx.Node] = set()
        outputs = {}
        for position, step in reversed(list(enumerate(steps))):
            nodes = step if isinstance(step, list) else [step]
            outputs[position] = [node for node in nodes if node in read]
            read.update(x for node in nodes for x in self._sources(node))

        self._root, self._outer = torch.nn.Module(), fx.Graph()
        self._copies: dict[fx.Node, fx.Node] = {}
        for position, step in enumerate(steps):
            if not isinstance(step, list):
                self._copy(step)
            elif outputs[position]:
                self._add_segment(step, outputs[position])
            else:  # Only assertions are left of it.
                for node in step:
                    self._copy(node)
        self.module = fx.GraphModule(self._root, self._outer)

    def _steps(self, refused: Mapping[str, str]) -> list[fx.Node | list[fx.Node]]:
        """Each is a node for PyTorch, or the nodes of a segment."""
        first: list[fx.Node | list[fx.Node]] = []
        steps: list[fx.Node | list[fx.Node]] = []
        segment: dict[fx.Node, None] = {}
        reasons: dict[str, None] = {}
        for node in self._source.graph.nodes:
            if is_subgraph(node) or (is_part(node) and node.args[0] in self._free):
                self._free.add(node)
            elif node.op in ("placeholder", "get_attr") or _is_float_argument(node):
                first.append(node)
            elif is_part(node) and node.args[0] in segment:
                segment[node] = None
            else:
                reason = None
                if node.op != "output" and not is_part(node):
                    reason = refused.get(node.name) or self._obstacle(node, segment)
                    if self._is_free(node, reason):
                        self._free.add(node)
                        continue
                    if not reason:
                        segment[node] = None
                        continue
                reasons.update({reason: None} if reason else {})
                steps += [list(segment), node] if segment else [node]
                segment = {}
        if reasons:
            log.warning("PyTorch runs these operators: %s", "; ".join(reasons))
        return first + steps

    def _obstacle(self, node: fx.Node, segment: Collection[fx.Node]) -> str | None:
        """Why PyTorch must run the node, if it must."""
        ours = self._nodes[node.name]
        if Operator.of(ours).in_place and isinstance(base := node.args[0], fx.Node):
            while base in self._free:
                base = base.args[0]
            self._written.add(base)
            if base not in segment:
                return f"{ours.operator} on a tensor from PyTorch"
        examples = [x for y in (node, *node.all_input_nodes) for x in results_of(y).values()]
        for x in examples:
            if isinstance(x, torch.Tensor) and (
                x.device.type != "cpu" or x.layout != torch.strided
            ):
                return f"{ours.operator} on other than dense CPU tensors"
        inner = [x for x in ours.arguments.values() if isinstance(x, Graph)]
        places = [(self._graph, ours), *(pair for graph in inner for pair in graph.all_nodes())]
        return next(filter(None, (_lack(*place) for place in places)), None)

    def _is_free(self, node: fx.Node, obstacle: str | None) -> bool:
        ours = self._nodes[node.name]
        name = Operator.of(ours).name
        asks_size = name.startswith("sizes.") or name in ("sym_size", "sym_numel")
        return not obstacle and (asks_size or is_view(ours, self._graph.types))

    def _sources(self, node: fx.Node) -> set[fx.Node]:
        """The nodes that it reads, through any free ones."""
        found, pending = set(), list(node.all_input_nodes)
        while pending:
            if (x := pending.pop()) not in found:
                found.add(x)
                pending += x.all_input_nodes if x in self._free else []
        return found - self._free

    def _copy(self, node: fx.Node) -> fx.Node:
        """Its counterpart in the graph that PyTorch runs."""
        if node not in self._copies:
            if node.op == "get_attr":
                setattr(self._root, str(node.target), getattr(self._source, str(node.target)))
            self._copies[node] = self._outer.node_copy(node, self._copy)
        return self._copies[node]

    def _add_segment(self, nodes: list[fx.Node], outputs: list[fx.Node]) -> None:
        graph, own = fx.Graph(), set(nodes)
        copies: dict[fx.Node, fx.Node] = {}
        inputs: list[fx.Node] = []

        def is_repeated(node: fx.Node) -> bool:
            """To ask for a size of a tensor from outside, the segment need not take the tensor."""
            is_size = str(node.target).startswith("aten.sym_")
            return node in self._free and not (is_size and own.isdisjoint(self._sources(node)))

        def copy(node: fx.Node) -> fx.Node:
            if node in copies:
                return copies[node]
            if node in own or is_repeated(node):
                copies[node] = graph.node_copy(node, copy)
                return copies[node]
            with graph.inserting_after(copies[inputs[-1]]) if inputs else graph.inserting_before():
                copies[node] = graph.placeholder(f"{node.name}_")
            is_weight = node.op == "get_attr" or node.meta.get(IS_WEIGHT, False)
            copies[node].meta = node.meta | {IS_WEIGHT: is_weight and node not in self._written}
            inputs.append(node)
            return copies[node]

        for node in nodes:
            copy(node)
        graph.output([copies[node] for node in outputs])
        module = fx.GraphModule(self._source, graph)
        segment = Segment(module, self._options, partial(partitioned, module, self._options))

        def run_segment(*arguments: Any) -> Any:
            return segment.run(arguments)

        results = self._outer.call_function(run_segment, tuple(map(self._copy, inputs)))
        for position, node in enumerate(outputs):
            self._copies[node] = self._outer.call_function(operator.getitem, (results, position))


def _is_float_argument(node: fx.Node) -> bool:
    """Dynamo passes a Python float that varies as a scalar, which the graph then unwraps."""
    x = node.args[0] if node.target is torch.ops.aten.item.default else None
    is_input = isinstance(x, fx.Node) and x.op == "placeholder"
    return is_input and all(user.target is node.target for user in x.users)  # type: ignore[union-attr]


def _lack(graph: Graph, node: Node) -> str | None:
    if Operator.of(node).name in RANDOM:  # So that `torch.manual_seed` keeps its meaning.
        return node.operator
    for name in (*node.outputs, *names_in(list(node.arguments.values()))):
        if name in graph.types and graph.types[name].dtype not in DTYPES:
            return f"{node.operator} on {graph.types[name].dtype}"
    return lack(node)
