"""The OpenCL library that PyOpenCL is linked to. Importing PyOpenCL takes far longer than this."""

import ctypes
import os
import sys
from functools import cache
from importlib.machinery import PathFinder
from importlib.util import find_spec

WHAT_TO_INSTALL = (
    "install your GPU's OpenCL driver, or a CPU driver such as Debian's pocl-opencl-icd"
)


@cache
def opencl() -> ctypes.CDLL:
    """Symbols are looked up through PyOpenCL's extension module, to find its very library."""
    package = find_spec("pyopencl")
    folders = list(package.submodule_search_locations or ()) if package else []
    extension = PathFinder.find_spec("_cl", folders)
    if not (extension and extension.origin):
        raise ModuleNotFoundError("No module named 'pyopencl'")
    # As PyOpenCL does. Its wheels' library looks there for drivers that pip has installed.
    os.environ["PYOPENCL_HOME"] = folders[0]
    return ctypes.CDLL("OpenCL" if sys.platform == "win32" else extension.origin)


def has_driver() -> bool:
    try:
        library = opencl()
    except OSError:  # The library itself comes with a driver on Windows.
        return False
    count = ctypes.c_uint32()
    return library.clGetPlatformIDs(0, None, ctypes.byref(count)) == 0 and count.value > 0
