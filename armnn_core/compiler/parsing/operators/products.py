"""Matrix products of any rank."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from .... import layers
from ....graph import sizes
from ....graph.scope import settled
from ....graph.values import Value
from .experts import times_picked
from .site import Site


def mat_mul(site: Site, a: Value, b: Value) -> Value:
    """As `numpy.matmul`."""
    site.require(a.rank and b.rank, "it cannot multiply scalars")
    if b.rank == 1:
        return mat_mul(site, a, b.unsqueeze(1)).squeeze(-1)
    if product := times_picked(a, b):
        return product
    if b.rank == 2 and b.is_constant:
        return a.apply(layers.FullyConnected(), b.permute(1, 0))
    if a.rank == 1:
        return a.unsqueeze(0).apply(layers.BatchMatMul(), b).squeeze(-2)
    return a.apply(layers.BatchMatMul(), b)


@dataclass(frozen=True)
class _Labelled:
    """An operand of Einsum, with a letter for each axis."""

    value: Value
    labels: str

    def sizes(self, labels: Iterable[str]) -> list[int]:
        return [self.value.shape[self.labels.index(label)] for label in labels]

    def arranged(self, labels: str) -> Value:
        """With the axes of `labels` in that order, and summed over all others."""
        others = [axis for axis, label in enumerate(self.labels) if label not in labels]
        left = [label for label in self.labels if label in labels]
        return self.value.reduce("sum", others, keep_dims=False).permute(*map(left.index, labels))


def _diagonals(site: Site, x: Value, labels: str) -> _Labelled:
    """`x` with each label once."""
    while repeated := [label for label in labels if labels.count(label) > 1]:
        first, last = labels.index(repeated[0]), labels.rindex(repeated[0])
        size = x.shape[first]
        site.require(sizes.equal(x.shape[last], size), f"the axes of {repeated[0]} differ in size")
        rest = [axis for axis in range(x.rank) if axis not in (first, last)]
        x = x.permute(*rest, first, last).flatten(len(rest))
        if sizes.is_open(size):
            x = x.take(site.positions(size) * site.numbers(size + 1), -1)
        else:
            x = x.part(-1, 0, None, size + 1)
        labels = "".join(labels[axis] for axis in (*rest, first))
    return _Labelled(x, labels)


def _agree(site: Site, a: _Labelled, b: _Labelled, label: str) -> bool:
    """Whether both have one size for `label`. Sizes from data are required to."""
    same = settled(sizes.equal(*a.sizes(label), *b.sizes(label)))
    if not isinstance(same, bool):
        site.require(same, f"the axes of {label} differ in size")
    return same is not False


def _contract(site: Site, a: _Labelled, b: _Labelled, needed: str) -> _Labelled:
    """The product of two operands, summed over the labels that are not `needed` later."""
    shared = [label for label in a.labels if label in b.labels]
    batch = "".join(label for label in shared if label in needed)
    # Where one side broadcasts along a summed label, each side can be summed alone.
    depth = "".join(x for x in shared if x not in needed and _agree(site, a, b, x))
    rows, columns = (
        "".join(label for label in x.labels if label in needed and label not in shared)
        for x in (a, b)
    )
    left, right = (
        x.arranged(batch + first + second).reshape(
            *x.sizes(batch), math.prod(x.sizes(first)), math.prod(x.sizes(second))
        )
        for x, first, second in ((a, rows, depth), (b, depth, columns))
    )
    product = mat_mul(site, left, right) if depth else left * right
    shape = (*product.shape[:-2], *a.sizes(rows), *b.sizes(columns))
    return _Labelled(product.reshape(*shape), batch + rows + columns)


def einsum(site: Site, equation: str, operands: Sequence[Value]) -> Value:
    """As `numpy.einsum`. The operands are multiplied from left to right."""
    equation, (first, *others) = equation.replace(" ", ""), operands
    fault = f'equation "{equation}" does not fit shapes {[x.shape for x in operands]}'
    left, arrow, result = equation.partition("->")
    terms = left.split(",")
    well_formed = all(re.fullmatch(r"[a-zA-Z]*(\.\.\.[a-zA-Z]*)?", x) for x in (*terms, result))
    site.require(well_formed and len(terms) == len(operands), fault)
    if not arrow:
        result = "..." + "".join(sorted(x for x in set(left) if x.isalpha() and left.count(x) == 1))
    # The axes under an ellipsis get letters of their own, aligned to the right.
    hidden = [x.rank - len(term) + 3 if "..." in term else 0 for x, term in zip(operands, terms)]
    letters = "".join(chr(ord("\N{GREEK SMALL LETTER ALPHA}") + i) for i in range(max(hidden)))
    terms = [term.replace("...", letters[len(letters) - n :]) for term, n in zip(terms, hidden)]
    result = result.replace("...", letters)
    site.require([len(term) for term in terms] == [x.rank for x in operands], fault)
    site.require(len(set(result) & set("".join(terms))) == len(result), fault)
    total = _diagonals(site, first, terms[0])
    for index, x in enumerate(others, 1):
        needed = result + "".join(terms[index + 1 :])
        total = _contract(site, total, _diagonals(site, x, terms[index]), needed)
    return total.arranged(result)
