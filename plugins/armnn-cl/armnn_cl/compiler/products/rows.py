"""Float products of a few rows, as when a language model decodes.

Such a step is bound by the host's time for each launch. So the products that read one tensor, and
the RMS normalization that gives it, share a launch of multiply_rows.cl. Where the number of rows is
open, the plan has the ordinary launches too, on the same weights, and each call runs one kind.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from armnn_core import Tensor, layers
from armnn_core.backend import Layer, Subgraph, sizes

from ..builder import Bundle, Group, PlanBuilder
from ..launch import Buffer, Launch, Specialized, Value, always
from ..operators import normalizations
from ..traits import Traits
from . import blocks, convolution, matmul, warp_groups
from .choice import dense_variants
from .dense import TensorCores
from .packing import pack_dense, pack_rows
from .problem import Arithmetic, Problem, ceil_div

_FEW_ROWS = 4  # Each row reads the weights again, mostly from the cache.
_MOST_MATRICES = 3
_QUAD_BYTES = 16


class _Matrix(NamedTuple):
    layer: Layer
    problem: Problem
    format: str
    """That of its weights, as multiply_rows.cl names it."""

    def constants(self) -> Mapping[str, Buffer]:
        pack = pack_rows if self.format == "HALF_ROWS" else pack_dense
        is_paired = self.format in ("HALF_PAIRS", "HALF_ROWS")
        return self.problem.constants(
            pack, Arithmetic.HALF_PAIRS if is_paired else Arithmetic.FLOAT
        )


def bundles(graph: Subgraph, groups: Sequence[Group], traits: Traits) -> Iterator[Bundle]:
    readers: dict[tuple[Tensor, int], list[Group]] = defaultdict(list)
    for group in groups if traits.specializes else ():
        first = group[0]
        if _suits(first) and (
            not always(_rows(first.inputs[0]) > _FEW_ROWS)
            or (traits.warp_groups and first.output.dtype == "float16")
        ):
            readers[first.inputs[0], getattr(first.descriptor, "bits", 0)].append(group)
    for (x, _), siblings in readers.items():
        together = _together(siblings)
        norm = graph.producer(x)
        if not (norm and norm.type == "RmsNormalization") or graph.is_output(x):
            norm = None
        inside = [layer for group in together for layer in group]
        if [layer for layer in graph.users(x) if layer not in [g[0] for g in together]]:
            norm = None
        # Alone and with few rows as a rule, a product has a fitting kernel among the ordinary ones.
        is_long = sizes.typical(_rows(x)) > _FEW_ROWS
        if norm or len(together) > 1 or is_long:
            anchor = next(group[0] for group in siblings if group in together)
            own = (norm, *inside) if norm else tuple(inside)
            yield Bundle(own, anchor, partial(_lower, norm, together))
        for group in siblings if is_long else ():
            if group not in together:
                yield Bundle(tuple(group), group[0], partial(_lower, None, [group]))


def leaves_chain(graph: Subgraph, layer: Layer, chain: Group) -> bool:
    """Whether a product should leave this chain to a sibling whose activation feeds it.

    In `silu(gate(x)) * up(x)`, all then follows `gate`, and `up` can run in its launch.
    """

    def is_activated_sibling(x: Tensor) -> bool:
        link = graph.producer(x)
        if not link or link in chain or not isinstance(link.descriptor, layers.Activation):
            return False
        other = graph.producer(link.inputs[0])
        return bool(other and other is not layer and other.inputs[:1] == layer.inputs[:1])

    return _suits(layer) and any(is_activated_sibling(x) for link in chain for x in link.inputs)


def lower_blocks(plan: PlanBuilder, *group: Layer) -> None:
    """The rule for a BlockFullyConnected."""
    _lower(None, [group], plan)


def _rows(x: Tensor) -> int:
    return math.prod(x.shape[:-1])


def _suits(layer: Layer) -> bool:
    if layer.type == "FullyConnected":
        if layer.output.dtype.kind != "f" or not matmul.has_packed_weights(layer):
            return False
        return all(x.dtype == layer.output.dtype for x in layer.inputs)
    return layer.type == "BlockFullyConnected"


def _together(siblings: list[Group]) -> list[Group]:
    """Those that can run at the time of the first. Only the last may have a chain."""
    plain = [x for x in siblings if len(x) == 1 and x[0].output.shape[-1] % 4 == 0]
    plain = plain[:_MOST_MATRICES]
    for group in siblings if len(plain) < _MOST_MATRICES else ():
        shape = group[0].output.shape
        ready = {x.output for x in group} | {x.output for (x,) in plain if x.output.shape == shape}
        operands = {x for link in group[1:] for x in link.inputs if not x.is_constant}
        if group not in plain and operands <= ready:
            return [*plain, group]
    return plain or siblings[:1]


def _lower(norm: Layer | None, groups: Sequence[Group], plan: PlanBuilder) -> None:
    rows, launches = _rows(groups[0][0].inputs[0]), plan.steps[-1].launches
    matrices = [_matrix(plan, group) for group in groups]
    if not always(rows <= _FEW_ROWS):
        if norm:
            normalizations.rms_normalization(plan, norm)
        if all(x.format == "HALF_ROWS" for x in matrices):
            # A chain may read the other outputs, which it must then wait for.
            shared = len(groups) - (len(groups[-1]) > 1)
            for part in filter(None, (matrices[:shared], matrices[shared:])):
                problems = [x.problem for x in part[::-1]]
                plan.add(warp_groups.ranked(problems, plan.traits)[0].launch(problems))
        else:
            matrices = [_add_product(plan, matrix) for matrix in matrices]
        launches[:] = [launch.only_if(rows > _FEW_ROWS) for launch in launches]
    if not always(rows > _FEW_ROWS):
        plan.add(_launch(plan, norm, matrices[::-1]).only_if(rows <= _FEW_ROWS))


def _matrix(plan: PlanBuilder, group: Group) -> _Matrix:
    if group[0].type == "BlockFullyConnected":
        return _Matrix(group[0], blocks.problem_of(plan, *group), "BLOCKS")
    problem = matmul.problem_of(plan, *group)
    # multiply_rows.cl takes a matrix in rows only if no padding lies between them.
    in_rows = warp_groups.suits(problem, plan.traits) and problem.geometry.channels % 8 == 0
    return _Matrix(group[0], problem, "HALF_ROWS" if in_rows else "FLOATS")


def _add_product(plan: PlanBuilder, matrix: _Matrix) -> _Matrix:
    """Add the launches for many rows. The result has the format that those have chosen."""
    # These share the layouts of weights that multiply_rows.cl reads.
    variants = dense_variants(matrix.problem, replace(plan.traits, warp_groups=False))
    variant = convolution.chosen(plan, matrix.problem, variants)
    paired = matrix._replace(format="HALF_PAIRS")
    real = paired if isinstance(variant, TensorCores) else matrix._replace(format="FLOATS")
    if matrix.format == "BLOCKS":
        plan.add(blocks.unpacking(plan, matrix.layer, real.constants()["weights"]))
    plan.add(*convolution.launches_of(variant, matrix.problem, plan.traits))
    return matrix if matrix.format == "BLOCKS" else real


def _launch(plan: PlanBuilder, norm: Layer | None, matrices: Sequence[_Matrix]) -> Launch:
    main, geometry = matrices[0].problem, matrices[0].problem.geometry
    reads: dict[str, Buffer] = {"input": plan.buffer(norm.inputs[0]) if norm else main.input}
    values: dict[str, Value] = {
        "depth": geometry.channels,
        "is_in_eights": Specialized.is_multiple(geometry.channels, 8),
    }
    if norm:
        reads["gamma"] = plan.buffer(norm.inputs[1])
        values["epsilon"] = float(norm.descriptor.epsilon)
    additions = []
    for n, matrix in enumerate(matrices):
        own = matrix.constants()
        if matrix.format == "BLOCKS":
            packed = blocks.Blocks.of(plan, matrix.layer)
            own = {**packed.reads, "bias": own["bias"]}
            values |= {f"{name}{n}": value for name, value in packed.values.items()}
        reads |= {f"{name}{n}": buffer for name, buffer in own.items()}
        values[f"columns{n}"] = matrix.problem.geometry.columns
        additions.append(f"ADD({n}, ADD_{matrix.format})")

    quads, sums = max(x.geometry.columns for _, x, _ in matrices) // 4, len(matrices) + bool(norm)
    slices, quad_items = _group_shape(plan.traits, quads, sums)
    bias = reads.pop("bias0")
    product = Launch(
        kernel="multiply_rows",
        files=("blocks", "multiply_rows"),
        size=(ceil_div(quads, quad_items) * slices * quad_items, geometry.rows),
        group=(slices * quad_items, 1),
        reads=reads,
        values=values,
        defines={
            "ARITHMETIC": Arithmetic.FLOAT.name,
            "BITS": getattr(matrices[0].layer.descriptor, "bits", 8),
            "SLICES": slices,
            "QUAD_ITEMS": quad_items,
            "SUMS": sums,
            "ADD_ALL": " ".join(additions),
            "STORE_OTHERS": " ".join(f"STORE_OTHER({n})" for n in range(1, len(matrices))),
        },
    )
    launch = main.epilogue.after(product, bias, geometry.out_channels)
    others = {f"output{n}": x.epilogue.output for n, (_, x, _) in enumerate(matrices) if n}
    # What the chain reads back must not be declared constant.
    stored = {x.storage for x in others.values()}
    read_back = {name: x for name, x in launch.reads.items() if x.storage in stored}
    return replace(
        launch,
        reads={name: x for name, x in launch.reads.items() if name not in read_back},
        writes={**launch.writes, **others, **read_back},
    )


def _group_shape(traits: Traits, quads: int, sums: int) -> tuple[int, int]:
    """Slices, and items along the columns: as few of those as spread the work over the device."""
    size = traits.wide_group_size
    if not traits.specializes or sums * size * _QUAD_BYTES > traits.local_memory:
        return 1, traits.group_size
    wanted = min(max(quads // traits.compute_units, 2), 16, size)
    quad_items = 1 << (wanted.bit_length() - 1)
    return size // quad_items, quad_items
