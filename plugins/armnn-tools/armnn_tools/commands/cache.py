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
    files = [(label_of(file.path), file) for file in reversed(cached_files())]
    document = {
        "folder": str(cache_directory()),
        "capacity": capacity(),
        "bytes": sum(file.nbytes for _, file in files),
        "models": [
            {"model": label, "file": str(file.path), "bytes": file.nbytes, "used": file.used}
            for label, file in files
            if label
        ],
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
