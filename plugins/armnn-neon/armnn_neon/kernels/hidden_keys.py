"""Finds the keys at both ends of a query's range that its mask hides, such as those of padding."""

from armnn_neon.kernels.programs import Stream
from armnn_neon.simd import Value, Variable, instruction_set, select, when, while_
from armnn_neon.simd.permutes import any_true

# Beside a key whose mask is above the second, one whose mask is at most the first has no share,
# unless scores all but overflow.
_HIDING, _SHOWING = -(2.0**127), -(2.0**126)


def trimmed(mask: Stream, first: Value, stop: Value) -> tuple[Value, Value]:
    """The range without them. It stays whole if all are hidden: a finite mask then shows all."""
    low, high = Variable(first), Variable(stop)
    for lanes in instruction_set().lanes, 1:
        for end, step in (high, -lanes), (low, lanes):

            def is_hidden(end: Variable[Value] = end, step: int = step) -> Value:
                found = Variable(high.value - low.value > abs(step))
                with when(found.value):
                    shown = ~(mask.read(end.value + min(step, 0), abs(step)) <= _HIDING)
                    found.value = ~(any_true(shown) if shown.lanes > 1 else shown)
                return found.value

            with while_(is_hidden):
                end.value += step
    is_shown = Variable(first < stop)
    with when(is_shown.value):
        is_shown.value = mask.read(low.value, 1) > _SHOWING
    return select(is_shown.value, low.value, first), select(is_shown.value, high.value, stop)
