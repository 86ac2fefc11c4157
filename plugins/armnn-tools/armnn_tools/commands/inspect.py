"""`armnn inspect`: what a model takes and gives, and where its layers run."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from armnn_core import InvalidArgumentException, Placement, TensorInfo

from .. import terminal
from ..drawing import draw
from ..loading import Loader, backend_list
from ..records import logged
from ..report import Document, Exit, Report

_LONGEST_ENTRY = 100


def inspect_model(loader: Loader, compute: Sequence[str] | None, dot: Path | None) -> Report:
    with (
        logged("armnn.programs", "pins") as pins,
        loader.load(backend_list(compute), cache=False) as model,  # Only compiling tells the pins.
    ):
        document: Document = {
            "inputs": [_tensor(name, info) for name, info in model.inputs.items()],
            "outputs": [_tensor(name, info) for name, info in model.outputs.items()],
            "metadata": {key: _entry(value) for key, value in model.metadata.items()},
            "layers": None,
        }
        try:
            placement = model.placement
        except InvalidArgumentException as error:  # The user needs the inputs' names to go on.
            terminal.complain(
                f"give --input-shape; with open sizes of 1, {error.__cause__ or error}"
            )
            return Report(document, _show, Exit.ERROR)
    if dot:
        dot.write_text(draw(placement), encoding="utf-8")
    pinned = {dimension: why for program in pins for dimension, why in program.items()}
    return Report(document | {"layers": list(map(_layer, placement)), "pinned": pinned}, _show)


def _tensor(name: str, info: TensorInfo) -> Document:
    return {
        "name": name,
        "shape": info.shape,
        "dtype": str(info.dtype),
        "quantization": info.quantization and asdict(info.quantization),
    }


def _entry(value: str | bytes) -> str | Document:
    return value if isinstance(value, str) else {"bytes": len(value)}


def _layer(place: Placement) -> Document:
    return {
        "name": place.name,
        "type": place.type,
        "backend": place.backend,
        "declined": dict(place.declined),
        "outputs": [_tensor(tensor.name, tensor.info) for tensor in place.layer.outputs],
    }


def _show(document: Document) -> None:
    for heading, key in ("Input", "inputs"), ("Output", "outputs"):
        rows = [(x["name"], _type(x), _quantization(x["quantization"])) for x in document[key]]
        terminal.table([heading, "Type", "Quantization"], rows)
        terminal.say()
    if document["metadata"]:
        terminal.table(["Metadata", ""], [(x, _brief(y)) for x, y in document["metadata"].items()])
        terminal.say()
    if (layers := document["layers"]) is None:
        return
    terminal.table(
        ["Layer", "Backend", "Result", "Name"],
        [(x["type"], x["backend"], " ".join(map(_type, x["outputs"])), x["name"]) for x in layers],
    )
    terminal.say()
    refusals = Counter((id, x["type"], why) for x in layers for id, why in x["declined"].items())
    for (backend, layer_type, reason), count in refusals.items():
        terminal.say(f"{backend} declined {count} {layer_type}: {reason}")
    for dimension, why in document["pinned"].items():
        terminal.say(f"Each size of {dimension} is compiled anew, because of {why}")
    shares = Counter(x["backend"] for x in layers).most_common()
    terminal.say(f"{len(layers)} layers: " + ", ".join(f"{n} on {id}" for id, n in shares))


def _brief(entry: str | Document) -> str:
    if not isinstance(entry, str):
        return f"({entry['bytes']} bytes)"
    return entry if len(entry) <= _LONGEST_ENTRY else entry[:_LONGEST_ENTRY] + "..."


def _type(tensor: Document) -> str:
    return str(TensorInfo(tensor["shape"], tensor["dtype"]))


def _quantization(quantization: Document | None) -> str:
    if quantization is None:
        return ""
    if quantization["axis"] is not None:
        return f"per index of axis {quantization['axis']}"
    return f"scale {quantization['scales'][0]:.7g}, zero point {quantization['zero_points'][0]}"
