"""Holds every test to the rule that a built package compiles no general kernel."""

from functools import cache

from armnn_neon.catalogue import general_variants
from armnn_neon.compiler import plan
from armnn_neon.runtime.target import processor
from armnn_neon.simd.tracing import Variant

_OF_TESTS = ("'tests.", "SpelledOut")  # Their own kernels, and their own instruction.


@cache
def _listed(target):
    return {variant.identity for variant in general_variants().values()}


def unlisted(steps):
    """The functions of general steps that the catalogue lacks."""
    used = {x for step in steps for x in (step.function, *step.fields) if type(x) is Variant}
    found = {x.identity for x in used if not any(name in x.details for name in _OF_TESTS)}
    return found - _listed(processor())


def watch(monkeypatch):
    """A set that gains whatever later plans need beyond the catalogue."""
    missing, finish = set(), plan.Plan.finish

    def checked(self, outputs):
        schedule = finish(self, outputs)
        if self._kernels != "specialised":
            missing.update(unlisted(self.steps))
        return schedule

    monkeypatch.setattr(plan.Plan, "finish", checked)
    return missing
