"""Writes small .tflite models, and runs them in LiteRT, which is imported on first use."""

import functools
import importlib
from dataclasses import dataclass, field, replace

import numpy as np


@functools.cache
def schema():
    return importlib.import_module("ai_edge_litert.schema_py_generated")


@dataclass(frozen=True, eq=False)
class Operand:
    """A tensor of a model to be written. `data` is a constant's values, or what an input is fed."""

    dtype: np.dtype
    shape: tuple = ()
    scale: object = None
    zero_point: object = 0
    axis: int = 0
    data: np.ndarray | None = None
    is_input: bool = False
    name: str | None = None
    fields: dict = field(default_factory=dict)
    """Fields of the schema's Tensor table that replace the usual ones."""
    stored: bytes | None = None
    """The buffer of a constant, if it is not simply its values."""

    def constant(self):
        return replace(self, is_input=False)

    def but(self, **changes):
        return replace(self, **changes)

    def like(self, shape=()):
        """A computed tensor of the same type."""
        return Operand(self.dtype, shape, self.scale, self.zero_point, self.axis)


def computed(dtype=np.float32, scale=None, zero_point=0, *, shape=(), **more):
    """An operator's result. Runtimes work out its shape, so the file may give none."""
    return Operand(np.dtype(dtype), tuple(shape), scale, zero_point, **more)


def fed(values, dtype=None, scale=None, zero_point=0, **more):
    """An input of the model. Plain Python numbers become int32 or float32."""
    data = np.asarray(values, dtype)
    if dtype is None and not isinstance(values, np.ndarray | np.generic):
        data = data.astype({"i": np.int32, "f": np.float32}.get(data.dtype.kind, data.dtype))
    return Operand(data.dtype, data.shape, scale, zero_point, data=data, is_input=True, **more)


def constant(values, dtype=None, scale=None, zero_point=0, **more):
    return fed(values, dtype, scale, zero_point, **more).constant()


def variable(shape, dtype=np.float32, scale=None, zero_point=0):
    return computed(dtype, scale, zero_point, shape=shape, fields={"isVariable": True})


@dataclass(frozen=True, eq=False)
class Operator:
    """Among `inputs`, None is an absent operand, and numbers or lists are constants.

    `options` is the name of a table, such as "Conv2D", with its fields; or custom bytes.
    """

    name: str
    inputs: list
    outputs: list
    options: tuple | bytes | None = None
    intermediates: list = ()


@dataclass(frozen=True, eq=False)
class Subgraph:
    """As the value of an option, it is written to the model and stands for its index."""

    inputs: list
    operators: list
    outputs: list


def options(table, **fields):
    return table, fields


class ModelWriter:
    """Collects subgraphs in `model`, an object of the schema that a test may change further."""

    def __init__(self):
        self.model = schema().ModelT()
        self.model.version = 3
        self.model.buffers = [schema().BufferT()]
        self.model.subgraphs, self.model.operatorCodes, self.model.signatureDefs = [], [], []
        self.feeds = []
        """The arrays for the inputs of the latest subgraph."""
        self._codes = {}

    def subgraph(self, operators, outputs=None, *, signature=None, names=(), inputs=None):
        """`outputs` default to the last operator's. `names` are a signature's, inputs first."""
        graph = schema().SubGraphT()
        graph.tensors, graph.inputs, feeds, indices = [], [], [], {}
        number = len(self.model.subgraphs)
        self.model.subgraphs.append(graph)

        def index_of(operand):
            if operand is None:
                return -1
            operand = operand if isinstance(operand, Operand) else constant(operand)
            if operand not in indices:
                indices[operand] = len(graph.tensors)
                graph.tensors.append(self._tensor(operand, f"t{len(graph.tensors)}"))
                if operand.is_input:
                    graph.inputs.append(indices[operand])
                    feeds.append(operand.data)
            return indices[operand]

        graph.operators = [self._operator(operator, index_of) for operator in operators]
        graph.outputs = list(map(index_of, operators[-1].outputs if outputs is None else outputs))
        if inputs is not None:
            graph.inputs = list(map(index_of, inputs))
        if signature:
            self._signature(signature, names, graph, number)
        self.feeds = feeds
        return self

    def to_bytes(self):
        builder = importlib.import_module("flatbuffers").Builder(1024)
        builder.Finish(self.model.Pack(builder), file_identifier=b"TFL3")
        return bytes(builder.Output())

    def _tensor(self, operand, name):
        tensor = schema().TensorT()
        tensor.name, tensor.shape = operand.name or name, list(operand.shape)
        is_text = operand.dtype.kind == "S"
        tensor.type = getattr(
            schema().TensorType, "STRING" if is_text else operand.dtype.name.upper()
        )
        if operand.scale is not None:
            tensor.quantization = quantization = schema().QuantizationParametersT()
            quantization.scale = scales = np.array(operand.scale, np.float32).ravel()
            quantization.zeroPoint = np.full(scales.shape, operand.zero_point, np.int64)
            quantization.quantizedDimension = operand.axis
        if operand.data is not None and not operand.is_input:
            tensor.buffer, buffer = len(self.model.buffers), schema().BufferT()
            stored = _strings(operand.data) if is_text else operand.data.tobytes()
            stored = stored if operand.stored is None else operand.stored
            buffer.data = np.frombuffer(stored, np.uint8)
            self.model.buffers.append(buffer)
        vars(tensor).update(operand.fields)
        return tensor

    def _operator(self, description, index_of):
        operator = schema().OperatorT()
        operator.opcodeIndex = self._code(description.name)
        operator.inputs = list(map(index_of, description.inputs))
        operator.outputs = list(map(index_of, description.outputs))
        operator.intermediates = list(map(index_of, description.intermediates))
        if isinstance(description.options, bytes):
            operator.customOptions = list(description.options)
        elif description.options:
            name, fields = description.options
            table = getattr(schema(), f"{name}OptionsT")()
            assert fields.keys() <= vars(table).keys(), f"{name} has the options {[*vars(table)]}"
            vars(table).update({key: self._written(value) for key, value in fields.items()})
            second = "2" if hasattr(schema().BuiltinOptions2, f"{name}Options") else ""
            kinds = getattr(schema(), f"BuiltinOptions{second}")
            setattr(operator, f"builtinOptions{second}Type", getattr(kinds, f"{name}Options"))
            setattr(operator, f"builtinOptions{second}", table)
        return operator

    def _written(self, value):
        if not isinstance(value, Subgraph):
            return value
        number = len(self.model.subgraphs)
        self.subgraph(value.operators, value.outputs, inputs=value.inputs)
        return number

    def _code(self, name):
        if name not in self._codes:
            self._codes[name], code = len(self._codes), schema().OperatorCodeT()
            builtins = schema().BuiltinOperator
            code.builtinCode = getattr(builtins, name, builtins.CUSTOM)
            code.deprecatedBuiltinCode = min(code.builtinCode, 127)
            code.customCode = None if hasattr(builtins, name) else name
            code.version = 2 if name == "BROADCAST_TO" else 1  # It has no version 1.
            self.model.operatorCodes.append(code)
        return self._codes[name]

    def _signature(self, key, names, graph, number):
        ports = []
        for name, index in zip(names, graph.inputs + graph.outputs, strict=True):
            ports.append(schema().TensorMapT())
            ports[-1].name, ports[-1].tensorIndex = name, index
        signature, count = schema().SignatureDefT(), len(graph.inputs)
        signature.signatureKey, signature.subgraphIndex = key, number
        signature.inputs, signature.outputs = ports[:count], ports[count:]
        self.model.signatureDefs.append(signature)


def _strings(array):
    items = array.ravel().tolist()
    bounds = np.cumsum([4 * (len(items) + 2), *map(len, items)])
    return np.int32([len(items), *bounds]).tobytes() + b"".join(items)


def write_model(*operators, outputs=None):
    """The bytes of a model with these operators, and the arrays for its inputs."""
    writer = ModelWriter().subgraph(operators, outputs)
    return writer.to_bytes(), writer.feeds


class LiteRT:
    """A model in LiteRT, on its "reference", "builtin" or "default" (XNNPACK) kernels."""

    def __init__(self, data, kernels="reference", *, keep_tensors=False):
        module = importlib.import_module("ai_edge_litert.interpreter")
        resolvers = {
            "reference": module.OpResolverType.BUILTIN_REF,
            "builtin": module.OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
            "default": module.OpResolverType.AUTO,
        }
        self.interpreter = module.Interpreter(
            model_content=data,
            num_threads=1,
            experimental_op_resolver_type=resolvers[kernels],
            experimental_preserve_all_tensors=keep_tensors,
        )
        self._shapes = None

    def run(self, *arrays):
        """The outputs in the graph's order. State stays for as long as the shapes do."""
        interpreter = self.interpreter
        inputs = interpreter.get_input_details()
        if self._shapes != [array.shape for array in arrays]:
            self._shapes = [array.shape for array in arrays]
            for detail, shape in zip(inputs, self._shapes, strict=True):
                if shape != tuple(detail["shape"]):
                    interpreter.resize_tensor_input(detail["index"], shape)
            interpreter.allocate_tensors()
        for detail, array in zip(inputs, arrays, strict=True):
            interpreter.set_tensor(detail["index"], array)
        interpreter.invoke()
        return [self.tensor(detail["index"]) for detail in interpreter.get_output_details()]

    def tensor(self, index):
        try:
            return np.asarray(self.interpreter.get_tensor(index))
        except ValueError:  # It has no memory for an empty result.
            (x,) = (x for x in self.interpreter.get_tensor_details() if x["index"] == index)
            if x["shape"].all():
                raise
            return np.empty(x["shape"], x["dtype"])


def relative_distance(actual, expected):
    """The L2 norm of the difference, as a share of that of `expected`."""
    actual, expected = (np.asarray(x, np.complex128).ravel() for x in (actual, expected))
    return float(np.linalg.norm(actual - expected) / max(np.linalg.norm(expected), 1e-30))


def steps_apart(actual, expected):
    """The greatest difference between two arrays of integers."""
    return int(np.abs(actual.astype(np.int64) - expected.astype(np.int64)).max(initial=0))


def with_float_weights(data):
    """A dynamic-range model with its weights dequantized, so that LiteRT rounds no activation."""
    writer = ModelWriter()
    writer.model = model = schema().ModelT.InitFromPackedBuf(data, 0)
    types, tensors = schema().TensorType, model.subgraphs[0].tensors

    def stored(tensor, dtype):
        buffer = model.buffers[tensor.buffer]
        inline = buffer.data is not None
        content = bytes(buffer.data) if inline else data[buffer.offset :][: buffer.size]
        return np.frombuffer(content, dtype)

    real = {}
    operators = model.subgraphs[0].operators
    computed = {index for x in operators for index in x.outputs} | {-1}
    read = {i for x in operators if tensors[x.outputs[0]].type == types.FLOAT32 for i in x.inputs}
    for x in (tensors[i] for i in read - computed if tensors[i].type in (types.INT4, types.INT8)):
        values, quantization = stored(x, np.int8), x.quantization
        if x.type == types.INT4:
            values = np.stack([values << 4, values], -1).ravel() >> 4
        if blocks := quantization.details:
            scales = stored(tensors[blocks.scales], np.float16).repeat(blocks.blockSize)
        else:
            inner = np.prod(x.shape[quantization.quantizedDimension + 1 :], dtype=int)
            scales = np.resize(quantization.scale.repeat(inner), values.size)
        real[x] = values * scales.astype(np.float32)
    for x, values in real.items():
        x.type, x.quantization, x.buffer = types.FLOAT32, None, len(model.buffers)
        model.buffers.append(schema().BufferT())
        model.buffers[-1].data = values.view(np.uint8)
    for buffer in model.buffers:
        if buffer.offset > 1:
            buffer.data, buffer.offset = np.frombuffer(data, "u1", buffer.size, buffer.offset), 0
    return writer.to_bytes()
