"""The process that compiles specialised kernels for a running model."""

import marshal
import os
import pickle
import sys
import threading


def serve() -> None:
    """Answer each recipe with its image. It ends as soon as the process that asked does."""
    parent, recipes = marshal.load(sys.stdin.buffer)
    threading.Thread(target=_exit_with, args=(parent,), daemon=True).start()
    from armnn_neon.compiler import library

    for key, recipe in recipes.items():
        variant = pickle.loads(recipe)
        if library.cache_key(variant) != key:  # The package has been replaced since.
            break
        (image,) = library.images_of([variant])
        sys.stdout.buffer.write(marshal.dumps(tuple(image)))
        sys.stdout.buffer.flush()


def _exit_with(parent: int) -> None:
    try:
        if sys.platform == "win32":  # There a thread that waits for input stops DLLs from loading.
            import _winapi

            process = _winapi.OpenProcess(_winapi.SYNCHRONIZE, False, parent)
            _winapi.WaitForSingleObject(process, _winapi.INFINITE)
        else:
            os.read(sys.stdin.fileno(), 1)
    finally:
        os._exit(0)
