"""A backend that hands whole subgraphs to another engine, as ONNX models."""

import onnxruntime

from armnn_core import InvalidArgumentException, UnsupportedOperatorException, backend
from armnn_onnx import export


class Session(backend.Workload):
    def __init__(self, subgraph, options):
        self.session = onnxruntime.InferenceSession(export(subgraph).SerializeToString())

    def run(self, inputs, outputs):
        feed = {port.name: x for port, x in zip(self.session.get_inputs(), inputs)}
        try:
            for output, result in zip(outputs, self.session.run(None, feed)):
                output[...] = result
        except Exception as error:  # The shapes are fixed, so it is the data: a bad index, say.
            raise InvalidArgumentException(str(error)) from error


class OnnxRuntime(backend.IBackendInternal, backend.ILayerSupport):
    integer_tolerance = 1
    compile = Session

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


GetBackendId, GetVersion, BackendFactory = lambda: "OnnxRuntime", lambda: (1, 1), OnnxRuntime
