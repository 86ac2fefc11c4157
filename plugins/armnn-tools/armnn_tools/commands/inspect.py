"""`armnn inspect`: what a model takes and gives, and where its layers run."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict
from functools import partial
from pathlib import Path

from armnn_core import ContainerInfo, InvalidArgumentException, Model, Placement, TensorInfo

from .. import terminal
from ..drawing import draw
from ..folding import blocks, numbered
from ..loading import Loader, backend_list
from ..records import logged
from ..report import Document, Exit, Report
from ..sizes import Names, formula, names_of, symbol_names, usual_shapes

_LONGEST_ENTRY = 100


def inspect_model(
    loader: Loader, compute: Sequence[str] | None, dot: Path | None, *, every: bool
) -> Report:
    show = partial(_show, every=every)
    with (
        logged("armnn.programs", "pins") as pins,
        loader.load(backend_list(compute), cache=False) as model,  # Only compiling tells the pins.
    ):
        names = model.dimension_names
        document: Document = {
            "inputs": [_port(name, info, names) for name, info in model.inputs.items()],
            "outputs": [_port(name, info, names) for name, info in model.outputs.items()],
            "state": model.state_pairs,
            "metadata": {key: _entry(value) for key, value in model.metadata.items()},
            "layers": None,
        }
        symbols = symbol_names(model.inputs, names)
        try:
            placement = _placement(model, loader)
        except InvalidArgumentException as error:  # The user needs the inputs' names to go on.
            terminal.complain(
                f"give --input-shape; with open sizes of 1, {error.__cause__ or error}"
            )
            return Report(document, show, Exit.ERROR)
        layers = [_layer(*pair, symbols) for pair in zip(placement, model.placement)]
    if dot:
        dot.write_text(draw(placement), encoding="utf-8")
    pinned = {dimension: why for program in pins for dimension, why in program.items()}
    return Report(document | {"layers": layers, "pinned": pinned}, show)


def _placement(model: Model, loader: Loader) -> Sequence[Placement]:
    """For the usual sizes, or if the model does not take those, for the file's own or for 1."""
    inputs = model.inputs | loader.state_inputs(model)
    shapes = usual_shapes(inputs, model.dimension_names, loader.named_sizes)
    if not any(isinstance(x, ContainerInfo) for x in inputs.values()):
        with suppress(InvalidArgumentException):
            return model.open_placement({name: shapes[name] for name in model.inputs})
    return model.open_placement()


def _port(name: str, info: TensorInfo, names: Names) -> Document:
    sizes = zip(info.shape, names_of(name, info, names))
    return _tensor(name, info, [label or "?" if n is None else n for n, label in sizes])


def _tensor(name: str, info: TensorInfo, dimensions: Sequence[object]) -> Document:
    """`type` has the open sizes by name."""
    sizes = map(str, dimensions)
    dtype = "string" if info.dtype.kind == "O" else str(info.dtype)
    return {
        "name": name,
        "type": str(info) if isinstance(info, ContainerInfo) else f"{dtype}[{','.join(sizes)}]",
        "shape": info.shape,
        "dtype": dtype,
        "quantization": info.quantization and asdict(info.quantization),
    }


def _entry(value: str | bytes) -> str | Document:
    return value if isinstance(value, str) else {"bytes": len(value)}


def _layer(place: Placement, sized: Placement, symbols: Mapping[str, str]) -> Document:
    return {
        "name": place.name,
        "type": place.type,
        "backend": place.backend,
        "declined": dict(place.declined),
        "outputs": [
            _tensor(x.name, x.info, [formula(n, symbols) for n in y.shape])
            for x, y in zip(sized.layer.outputs, place.layer.outputs)
        ],
    }


def _show(document: Document, *, every: bool) -> None:
    for heading, key in ("Input", "inputs"), ("Output", "outputs"):
        rows = [(x["name"], x["type"], _quantization(x["quantization"])) for x in document[key]]
        terminal.table([heading, "Type", "Quantization"], rows if every else numbered(rows))
        terminal.say()
    if pairs := [(name,) for name in document["state"]]:
        terminal.table(["State"], pairs if every else numbered(pairs))
        terminal.say()
    if document["metadata"]:
        terminal.table(["Metadata", ""], [(x, _brief(y)) for x, y in document["metadata"].items()])
        terminal.say()
    if (layers := document["layers"]) is None:
        return
    lines = [
        (x["type"], x["backend"], " ".join(y["type"] for y in x["outputs"]), x["name"])
        for x in layers
    ]
    terminal.table(["Layer", "Backend", "Result", "Name"], lines if every else _folded(lines))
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


def _folded(rows: Sequence[tuple[str, ...]]) -> Iterator[tuple[str, ...]]:
    """A block that repeats, but for its layers' names, is listed once and indented."""
    for positions, count in blocks([row[:-1] for row in rows]):
        block = [rows[position] for position in positions]
        if count == 1:
            yield from block
        else:
            yield f"{count} times:", "", "", ""
            yield from ((f"  {first}", *rest) for first, *rest in _folded(block))


def _quantization(quantization: Document | None) -> str:
    if quantization is None:
        return ""
    if quantization["axis"] is not None:
        return f"per index of axis {quantization['axis']}"
    return f"scale {quantization['scales'][0]:.7g}, zero point {quantization['zero_points'][0]}"
