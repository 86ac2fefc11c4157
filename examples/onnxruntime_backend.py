"""A backend that hands whole subgraphs to another engine, as ONNX models."""

import onnxruntime

from armnn_core import UnsupportedOperatorException, backend
from armnn_onnx import export


class Session(backend.Workload):
    def __init__(self, subgraph):
        self.session = onnxruntime.InferenceSession(export(subgraph).SerializeToString())

    def run(self, inputs, outputs):
        feed = {port.name: x for port, x in zip(self.session.get_inputs(), inputs)}
        for output, result in zip(outputs, self.session.run(None, feed)):
            output[...] = result


class OnnxRuntime(backend.IBackendInternal, backend.ILayerSupport):
    integer_tolerance = 1

    def get_id(self):
        return "OnnxRuntime"

    def get_layer_support(self):
        return self

    def is_layer_supported(self, layer):
        try:
            export(backend.Subgraph((layer,), layer.inputs, layer.outputs))
        except UnsupportedOperatorException as error:
            return backend.Support.no(str(error))
        return backend.Support.yes()

    def compile(self, subgraph, options):
        return Session(subgraph)


GetBackendId, GetVersion, BackendFactory = lambda: "OnnxRuntime", lambda: (1, 1), OnnxRuntime
