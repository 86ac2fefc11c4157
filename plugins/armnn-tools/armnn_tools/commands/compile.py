"""`armnn compile`: stores a model's executables ahead of time."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from armnn_core import CreationOptions, InvalidArgumentException, Model, Runtime
from armnn_core.store.folder import cache_directory, capacity

from .. import terminal
from ..failures import require_working
from ..loading import Loader, backend_list, creation_options, named_shape
from ..records import logged
from ..report import CommandError, Document, Report
from ..sizes import usual_shapes

Shapes = dict[str, tuple[int, ...]]


def compile_model(loader: Loader, compute: Sequence[str] | None, named: Path | None) -> Report:
    """Open sizes stay open, so that `load` needs no `input_shapes` to find the result."""
    sets = list(_sets_of_shapes(loader.model.input_shape or ()))
    named = named or loader.model.cache
    if not (named or capacity()):
        raise CommandError("ARMNN_CACHE_MB is 0, so nothing would be stored; give -o FOLDER")
    folder, backends = named or cache_directory() / "models", backend_list(compute)
    loader = replace(loader, model=replace(loader.model, input_shape=None, cache=named))
    creation = CreationOptions(**creation_options(loader.runtime, backends), ahead_of_time=True)
    with (
        logged("armnn.cache", "failure") as failures,
        Runtime(creation) as runtime,
        loader.load(backends, runtime=runtime) as model,
    ):
        for shapes in sets:
            model.run(_zeros(model, shapes))
        try:
            placement = model.placement
        except InvalidArgumentException as error:
            raise CommandError(f"give -s; with open sizes of 1, {error.__cause__}") from None
    require_working(placement)
    if failures:
        raise CommandError(f"{folder} could not be written: {failures[0]}")
    document = {
        "folder": str(folder),
        "bytes": sum(file.stat().st_size for file in folder.glob("*.armnn")),
        "shapes": sets,
        "layers": Counter(place.backend for place in placement),
    }
    return Report(document, _show)


def _sets_of_shapes(flags: Sequence[str]) -> Iterator[Shapes]:
    """An input that is named several times has a shape for each set; others have one for all."""
    given = defaultdict(list)
    for name, shape in map(named_shape, flags):
        given[name].append(shape)
    count = max(map(len, given.values()), default=0)
    if uneven := [name for name, shapes in given.items() if len(shapes) not in (1, count)]:
        raise CommandError(
            f'-s gives "{uneven[0]}" {len(given[uneven[0]])} shapes; give 1 or {count}'
        )
    for index in range(count):
        yield {name: shapes[index % len(shapes)] for name, shapes in given.items()}


def _zeros(model: Model, shapes: Shapes) -> dict[str, np.ndarray]:
    """`shapes` are those of inputs, or open sizes by name."""
    labels = {label for names in model.dimension_names.values() for label in names}
    sizes = {name: shape[0] for name, shape in shapes.items() if name not in model.inputs}
    if unknown := sizes.keys() - labels:
        raise CommandError(
            f'there is no input "{min(unknown)}"; there are {", ".join(model.inputs)}'
        )
    usual = usual_shapes(model.inputs, model.dimension_names, sizes)
    ones = {name: [1 if n is None else n for n in x.shape] for name, x in model.inputs.items()}
    return {
        name: np.zeros(shapes.get(name) or (usual if sizes else ones)[name], info.dtype)
        for name, info in model.inputs.items()
    }


def _show(document: Document) -> None:
    layers = ", ".join(f"{count} layers on {id}" for id, count in document["layers"].items())
    terminal.say(f"{document['folder']} holds {document['bytes'] / 1e6:.1f} MB: {layers}")
