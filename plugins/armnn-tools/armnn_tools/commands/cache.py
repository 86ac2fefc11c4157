"""`armnn cache`: what the cache directory holds."""

from datetime import datetime

from armnn_core.store.folder import cache_directory, cached_files, capacity, remove
from armnn_core.store.records import label_of

from .. import terminal
from ..report import CommandError, Document, Report


def show_cache(*, clear: bool) -> Report:
    kept = [file.path for file in (cached_files() if clear else ()) if not remove(file.path)]
    if kept:
        raise CommandError(f"{kept[0]} cannot be removed: it is in use, or not yours")
    files = cached_files()[::-1]
    models: dict[str, Document] = {}
    for file in files:  # A model has a file for each set of options, and for its descriptions.
        if label := label_of(file.path):
            models.setdefault(label, {"model": label, "bytes": 0, "used": file.used})
            models[label]["bytes"] += file.nbytes
    document = {
        "folder": str(cache_directory()),
        "capacity": capacity(),
        "bytes": sum(file.nbytes for file in files),
        "models": list(models.values()),
    }
    return Report(document, _show)


def _show(document: Document) -> None:
    rows = [
        [
            x["model"],
            f"{x['bytes'] / 1e6:.1f}",
            f"{datetime.fromtimestamp(x['used']):%Y-%m-%d %H:%M}",
        ]
        for x in document["models"]
    ]
    if rows:
        terminal.table(["Model", ">MB", "Last used"], rows)
    terminal.say(
        f"{document['folder']} holds {document['bytes'] / 1e6:.1f} MB, kernels included, "
        f"of at most {document['capacity'] / 1e6:.0f}"
    )
