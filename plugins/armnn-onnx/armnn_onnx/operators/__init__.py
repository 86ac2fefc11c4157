"""One rule for each operator, by its name; that of another domain starts with the domain."""

from ..call import Rule
from . import (
    attention,
    block_weights,
    control,
    convolution,
    elementwise,
    fused,
    fused_normalization,
    generators,
    grouped_attention,
    indexing,
    matrices,
    microsoft,
    movement,
    normalization,
    pooling,
    quantization,
    random,
    recurrent,
    reduction,
    resize,
    rotary,
    sampling,
    selection,
    sequences,
    spectra,
    strings,
)

OPERATORS: dict[str, Rule] = {
    **attention.RULES,
    **block_weights.RULES,
    **control.RULES,
    **convolution.RULES,
    **elementwise.RULES,
    **fused.RULES,
    **fused_normalization.RULES,
    **generators.RULES,
    **grouped_attention.RULES,
    **indexing.RULES,
    **matrices.RULES,
    **movement.RULES,
    **normalization.RULES,
    **pooling.RULES,
    **quantization.RULES,
    **random.RULES,
    **recurrent.RULES,
    **reduction.RULES,
    **resize.RULES,
    **rotary.RULES,
    **sampling.RULES,
    **selection.RULES,
    **sequences.RULES,
    **spectra.RULES,
    **strings.RULES,
    **{f"com.microsoft.{name}": rule for name, rule in microsoft.RULES.items()},
}
SHORTCUTS: dict[str, Rule] = {"Attention": attention.standard_attention}
"""Rules for the common forms of operators. For any other they give nothing, and it is expanded."""
NEVER_STAND_INS = frozenset(f"com.microsoft.{name}" for name in microsoft.RULES)
"""The others of that domain are StandIns to plugins of backend API 1.0, and must stay so."""


def expanded_operators() -> list[str]:
    """The operators without a rule that are served by expanding the standard's definition."""
    from .. import schemas

    return [name for name in schemas.operators_with_bodies() if name not in OPERATORS]
