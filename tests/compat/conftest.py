import importlib

import pytest


@pytest.fixture(params=["onnxruntime", "armnn_compat.onnxruntime"])
def ort(request):
    return importlib.import_module(request.param)


@pytest.fixture
def errors(ort):
    return importlib.import_module(f"{ort.__name__}.capi.onnxruntime_pybind11_state")
