"""A depthwise convolution and the 1x1 convolution after it, in one launch where launches count."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from armnn_core.backend import Subgraph

from ...runtime.device import DeviceClass
from ..builder import Bundle, Group, PlanBuilder
from ..launch import Divisor, Launch
from ..traits import Traits
from . import convolution
from .choice import dense_variants
from .dense import Direct
from .depthwise import MOST_UNROLLED_TAPS, window_values
from .packing import pack_depthwise
from .problem import Arithmetic, Problem

_VECTOR_SIZE = 16
_TILE_VECTORS = 1024


@dataclass(frozen=True)
class Fed:
    """``Direct``, with depthwise_feed.cl to make its input from that of ``feed``."""

    direct: Direct
    feed: Problem

    def __repr__(self) -> str:
        return f"Fed({self.direct}, {self.feed.geometry})"

    def fits(self, problem: Problem, traits: Traits) -> bool:
        feed, geometry = self.feed, self.feed.geometry
        spare = replace(traits, local_memory=traits.local_memory - _TILE_VECTORS * _VECTOR_SIZE)
        return (
            geometry.channels == geometry.out_channels
            and geometry.channels % 4 == 0
            and geometry.y.taps * geometry.x.taps <= MOST_UNROLLED_TAPS
            and not feed.epilogue.code
            and Arithmetic.WIDE not in (feed.arithmetic, problem.arithmetic)
            and self.direct.tile[0] * problem.geometry.vectors(problem.arithmetic) <= _TILE_VECTORS
            and spare.local_memory >= 0
            and self.direct.fits(problem, spare)
        )

    def launches(self, problem: Problem, traits: Traits) -> list[Launch]:
        (launch,) = self.direct.launches(problem, traits)
        feed, arithmetic = self.feed, problem.arithmetic
        quads = Divisor(problem.geometry.vectors(arithmetic) * arithmetic.lanes)
        reads = {**feed.constants(pack_depthwise, feed.arithmetic), **feed.epilogue.reads}
        values = {**window_values(feed), **feed.epilogue.values, "quads": quads}
        return [
            replace(
                launch,
                files=(*launch.files[:-1], "depthwise_feed", launch.files[-1]),
                reads={
                    **launch.reads,
                    **{f"feed_{name}": buffer for name, buffer in reads.items()},
                    "input": feed.input,
                },
                values={**launch.values, **{f"feed_{name}": x for name, x in values.items()}},
                defines={**launch.defines, "FED_VECTORS": _TILE_VECTORS},
            )
        ]


def bundles(graph: Subgraph, groups: Sequence[Group], traits: Traits) -> Iterator[Bundle]:
    """Depthwise groups, each with the 1x1 convolution that alone reads its output."""
    group_of = {group[0]: group for group in groups}
    for group in groups if traits.device_class is DeviceClass.DISCRETE else ():
        user = group[0].type == "DepthwiseConvolution" and graph.sole_user(group[-1].output)
        if user and user.type == "Convolution2d" and user in group_of:
            geometry, reader = convolution.geometry_of(user), group_of[user]
            if geometry.groups == 1 and geometry.y.is_pointwise and geometry.x.is_pointwise:
                yield Bundle((*group, *reader), user, partial(_lower, group, reader))


def _lower(depthwise: Group, pointwise: Group, plan: PlanBuilder) -> None:
    feed, problem = (convolution.problem_of(plan, *group) for group in (depthwise, pointwise))
    variants = list(dense_variants(problem, plan.traits))
    fed = [Fed(variant, feed) for variant in variants if isinstance(variant, Direct)]
    fed = [variant for variant in fed if variant.fits(problem, plan.traits)]
    # A layer large enough for staged tiles outlasts a launch by far.
    if fed and isinstance(variants[0], Direct):
        convolution.add(plan, problem, fed)
    else:
        convolution.add(plan, feed)
        convolution.add(plan, problem)
