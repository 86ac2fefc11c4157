"""Finds what is wrong in one real subgraph.

Small errors add up, so the outputs of a long subgraph tell little. It is compiled again with more
outputs: one for each group of a layer and the elementwise layers after it, which may still be
fused. Each group is judged on the inputs that it had. If the real subgraph gave the same outputs,
that clears it too. If not, bisection finds the tensors whose hiding makes the difference.
"""

from bisect import bisect_left
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TypeAlias

from armnn_core import Tensor
from armnn_core.backend import Array, Layer, Subgraph, fuse

from ..conformance.chains import Oracle, Verdict, verdicts
from ..conformance.driver import Driver
from ..conformance.reference import has_reference
from .difference import FLOAT_ERROR, Difference
from .recording import Recording

Values: TypeAlias = dict[Tensor, Array]

_MOST_BISECTIONS = 3  # Each takes about ten compilations.


class Examination:
    """`verdicts` has an entry for each layer that could be judged; `doubts` says what was not."""

    def __init__(self, real: Recording, driver: Driver, oracle: Oracle, tolerance: int) -> None:
        self.verdicts: dict[Layer, Verdict] = {}
        self.doubts: list[str] = []
        self._real, self._driver, self._oracle, self._tolerance = real, driver, oracle, tolerance
        self._groups = fuse(real.subgraph, lambda layer, _: _has_a_range(layer))
        self._layers = [layer for group in self._groups for layer in group]
        self._ends = [group[-1].outputs for group in self._groups]

        self._shown = self._run_hiding(0, 0)
        self._judge(self._layers, self._shown)
        for group in self._groups:
            self._take_apart(group)
        if self._differs(real.outputs) and not self._has_fault:
            self._explain_difference()

    @property
    def _has_fault(self) -> bool:
        return any(x.problem for x in self.verdicts.values())

    def _judge(self, layers: Sequence[Layer], found: Values, *, faults_only: bool = False) -> None:
        for verdict in verdicts(layers, found, self._tolerance, self._oracle):
            if verdict.problem:
                self.verdicts[verdict.layers[-1]] = verdict
            for layer in () if faults_only else verdict.layers:
                self.verdicts.setdefault(layer, replace(verdict, problem=None))

    def _take_apart(self, group: Sequence[Layer]) -> None:
        """Judge the layers one by one, if the backend runs them so. A wrong one takes the blame."""
        if not group[1:] or not self._shown.keys() >= set(self._part(group, ()).inputs):
            return
        found = dict(self._shown)
        for layer in group:
            if (outputs := self._driver.run(self._part([layer], layer.outputs), found)) is None:
                return
            found |= outputs
        alone = list(verdicts(group, found, self._tolerance, self._oracle))
        is_blamed = any(x.problem for x in alone)
        for verdict in alone:
            known = self.verdicts.get(layer := verdict.layers[-1])
            if is_blamed or not (known and known.problem):
                self.verdicts[layer] = verdict

    def _explain_difference(self) -> None:
        count, start = len(self._groups), 0

        def differs(first: int, stop: int) -> bool:
            return self._differs(self._run_hiding(first, stop))

        for _ in range(_MOST_BISECTIONS):
            stop = bisect_left(range(count + 1), True, start + 1, key=lambda x: differs(start, x))
            if stop > count:
                break
            first = bisect_left(range(stop), True, start + 1, key=lambda x: not differs(x, stop))
            self._judge(self._layers, self._run_hiding(first - 1, stop), faults_only=True)
            if self._has_fault:
                return
            start = stop
        self._judge(self._layers, self._real.inputs | self._real.outputs, faults_only=True)
        if not self._has_fault:
            real = self._real.outputs
            apart = Difference.between(list(real.values()), [self._shown[x] for x in real])
            self.doubts.append(
                f"the subgraph that starts at {self._layers[0]} as a whole: its outputs move by up "
                f"to {apart.largest:.3g} when its inner tensors are outputs too, which rounding "
                "may explain"
            )

    def _differs(self, found: Mapping[Tensor, Array]) -> bool:
        return not all(
            Difference.between([x], [self._shown[tensor]]).relative_l2
            <= (FLOAT_ERROR if x.dtype.kind in "fc" else 0)
            for tensor, x in found.items()
            if tensor in self._shown
        )

    def _run_hiding(self, first: int, stop: int) -> Values:
        """The subgraph's inputs and outputs, and those of all groups but these."""
        shown = {x for ends in self._ends[:first] + self._ends[stop:] for x in ends}
        if shown <= self._real.outputs.keys():
            return self._real.inputs | self._real.outputs
        found = self._run(self._groups, shown, self._real.inputs)
        return found or self._real.inputs | self._real.outputs

    def _run(
        self, groups: Sequence[Sequence[Layer]], shown: Collection[Tensor], values: Values
    ) -> Values | None:
        """`values` and more. What the backend will not compile with these outputs runs in parts."""
        layers = [layer for group in groups for layer in group]
        wanted, least = self._part(layers, shown), self._part(layers, ())
        found = self._driver.run(wanted, values)
        if found is None and (half := len(groups) // 2):
            halfway = self._run(groups[:half], shown, values)
            found = halfway and self._run(groups[half:], shown, halfway)
        if found is None and least.outputs != wanted.outputs:
            found = self._driver.run(least, values)
        return None if found is None else values | found

    def _part(self, layers: Sequence[Layer], shown: Iterable[Tensor]) -> Subgraph:
        whole, inside, shown = self._real.subgraph, set(layers), set(shown)
        read = dict.fromkeys(x for layer in layers for x in layer.inputs if not x.is_constant)
        outputs = (
            x
            for layer in layers
            for x in layer.outputs
            if x in shown or whole.is_output(x) or not inside.issuperset(whole.users(x))
        )
        inputs = (x for x in read if whole.producer(x) not in inside)
        return Subgraph(tuple(layers), tuple(inputs), tuple(outputs))


def _has_a_range(layer: Layer) -> bool:
    """Whether the layers after it can be judged without seeing its output."""
    return has_reference(layer) and not getattr(layer.descriptor, "may_round", False)
