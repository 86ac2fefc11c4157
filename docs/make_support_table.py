"""Writes support.md from the parsers' tables and the backends' answers to the conformance cases."""

import textwrap
from collections import defaultdict
from pathlib import Path

import armnn_core as armnn
from armnn_core.layers.listing import LAYER_TYPES
from armnn_core.layers.strings import Textual
from armnn_core.layers.structure import EDGE_TYPES, Debug
from armnn_onnx import operators as onnx
from armnn_tflite import operators as tflite
from armnn_tools.conformance import CASES

PAGE = Path(__file__).with_name("support.md")
BACKENDS = ("CpuRef", "CpuAcc", "GpuAcc")
TEMPLATE = """\
# Supported operators and layers

`nox -s support` writes this page from the code. For one model, `armnn inspect MODEL` shows where
each layer runs and why.

## Layers

A cell says which conformance cases of that layer a backend takes. A `q` marks a quantized type.
What one backend declines goes to the next. Only CpuRef takes strings.

| Layer | {backends} |
|---|---|---|---|
{layers}

## TFLite operators ({tflite_count})

{tflite}

Refused by name: {refused}.

## ONNX operators ({onnx_count})

{onnx}
"""


def layer_rows(spec):
    """A case of several layers is about fusion, so only cases of one layer count."""
    answers = defaultdict(lambda: defaultdict(list))
    for case in CASES:
        layer, *others = case.build()[0].layers
        for backend in () if others else BACKENDS:
            taken = spec.get_backend(backend).get_layer_support().is_layer_supported(layer)
            answers[layer.type][backend].append((*case.name.split("/")[1:], bool(taken)))
    special = {
        **dict.fromkeys(EDGE_TYPES, ("by the core",) * 3),
        **{x.__name__: ("yes", "no", "no") for x in (Debug, *Textual.__subclasses__())},
        "StandIn": ("no",) * 3,
    }
    for name in sorted(LAYER_TYPES):
        cells = special.get(name) or [cell(answers[name][backend]) for backend in BACKENDS]
        yield f"| {name} | {' | '.join(cells)} |"


def cell(answers):
    """Types that are declined throughout, and single cases of the other types."""
    kinds = {kind for kind, _, taken in answers if taken}
    gaps = sorted({name if kind in kinds else kind for kind, name, taken in answers if not taken})
    return "no" if not kinds else f"all but {', '.join(gaps)}" if gaps else "yes"


def listed(names):
    return textwrap.fill(", ".join(sorted(names)), 100)


def render():
    with armnn.Runtime(armnn.CreationOptions(backends=BACKENDS)) as runtime:
        layers = "\n".join(layer_rows(runtime.device_spec))
    known = {*tflite.BUILTINS, *tflite.CUSTOM, *tflite.LINKED}
    return TEMPLATE.format(
        backends=" | ".join(BACKENDS),
        layers=layers,
        tflite_count=len(known),
        tflite=listed(known),
        refused=listed(tflite.REFUSED),
        onnx_count=len(onnx.OPERATORS),
        onnx=listed(onnx.OPERATORS),
    )


if __name__ == "__main__":
    PAGE.write_text(render())
