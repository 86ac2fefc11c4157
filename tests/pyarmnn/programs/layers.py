"""layers.py RESULT.npz: builds small networks by hand, and saves the outputs of each by name."""

import sys

import numpy as np

import pyarmnn as ann

NCHW, NHWC = ann.DataLayout_NCHW, ann.DataLayout_NHWC
TYPES = {
    "float32": ann.DataType_Float32,
    "float16": ann.DataType_Float16,
    "uint8": ann.DataType_QAsymmU8,
    "int8": ann.DataType_QAsymmS8,
    "int16": ann.DataType_QSymmS16,
    "int32": ann.DataType_Signed32,
}
RUNTIME = ann.IRuntime(ann.CreationOptions())
RANDOM = np.random.RandomState(0)
RESULTS = {}


def info(shape, dtype="float32", scale=0.0, offset=0):
    return ann.TensorInfo(ann.TensorShape(tuple(shape)), TYPES[dtype], scale, offset)


def tensor(values, dtype="float32", scale=0.0, offset=0):
    array = np.array(values, dtype)
    return ann.ConstTensor(info(array.shape, dtype, scale, offset), array)


def real(*shape, low=-2, high=2):
    return tensor(RANDOM.uniform(low, high, shape))


def quantized(*shape, dtype="uint8", scale=0.02, offset=120):
    limits = np.iinfo(dtype)
    return tensor(RANDOM.randint(limits.min, limits.max + 1, shape), dtype, scale, offset)


def describe(kind, **fields):
    descriptor = getattr(ann, f"{kind}Descriptor")()
    for name, value in fields.items():
        setattr(descriptor, f"m_{name}", value)
    return descriptor


def run(name, network, inputs, outputs):
    optimized, _ = ann.Optimize(network, [ann.BackendId("CpuRef")], RUNTIME.GetDeviceSpec())
    network_id, _ = RUNTIME.LoadNetwork(optimized)
    tensors = ann.make_output_tensors(list(enumerate(outputs)))
    RUNTIME.EnqueueWorkload(network_id, list(enumerate(inputs)), tensors)
    for index, array in enumerate(ann.workload_tensors_to_ndarray(tensors)):
        RESULTS[f"{name} {index}"] = array.copy()
    RUNTIME.UnloadNetwork(network_id)


def case(kind, variant, parameters, inputs, *outputs, ignored=0):
    """A network of one layer. An output is a TensorInfo, or the shape of a float32 tensor."""
    network = ann.INetwork()
    layer = getattr(network, f"Add{kind}Layer")(*parameters)
    for index, given in enumerate(inputs):
        slot = network.AddInputLayer(index).GetOutputSlot(0)
        slot.SetTensorInfo(given.GetInfo())
        slot.Connect(layer.GetInputSlot(index))
    infos = [info(x) if isinstance(x, tuple) else x for x in outputs]
    for index, output in enumerate(infos):
        layer.GetOutputSlot(index).SetTensorInfo(output)
        layer.GetOutputSlot(index).Connect(network.AddOutputLayer(index).GetInputSlot(0))
    run(f"{kind} {variant}", network, inputs, infos)
    for index in range(ignored):
        del RESULTS[f"{kind} {variant} {index}"]


def described(kind, variant, inputs, *outputs, constants=(), **fields):
    case(kind, variant, [describe(kind, **fields), *constants], inputs, *outputs)


def members(prefix):
    """(name, value) for each member of an enumeration."""
    return [(x, getattr(ann, x)) for x in sorted(dir(ann)) if x.startswith(f"{prefix}_")]


def classifier():
    """Convolution, ReLU, pooling, a dense layer and softmax; added last to first."""
    network = ann.INetwork()
    convolution = describe("Convolution2d", StrideX=1, StrideY=1, BiasEnabled=True)
    pooling = describe("Pooling2d", PoolWidth=2, PoolHeight=2, StrideX=2, StrideY=2)
    relu = describe("Activation", Function=ann.ActivationFunction_ReLu)
    reader = network.AddOutputLayer(0, "scores")
    for layer, shape in [
        (network.AddSoftmaxLayer(ann.SoftmaxDescriptor()), (2, 5)),
        (
            network.AddFullyConnectedLayer(
                describe("FullyConnected", BiasEnabled=True),
                real(36, 5, low=-0.1, high=0.1),
                real(5),
            ),
            (2, 5),
        ),
        (network.AddPooling2dLayer(pooling), (2, 4, 3, 3)),
        (network.AddActivationLayer(relu, "relu"), (2, 4, 6, 6)),
        (network.AddConvolution2dLayer(convolution, real(4, 3, 3, 3), real(4)), (2, 4, 6, 6)),
        (network.AddInputLayer(0, "image"), (2, 3, 8, 8)),
    ]:
        layer.GetOutputSlot(0).SetTensorInfo(info(shape))
        layer.GetOutputSlot(0).Connect(reader.GetInputSlot(0))
        reader = layer
    run("classifier", network, [real(2, 3, 8, 8)], [info((2, 5))])


def elementwise():
    bytes_out = info((2, 3, 4), "uint8", 0.031, 100)
    for kind in "Addition Subtraction Multiplication Division Maximum Minimum Prelu".split():  # noqa: SIM905
        case(kind, "float", [], [real(2, 3, 4), real(1, 3, 1)], (2, 3, 4))
        case(kind, "uint8", [], [quantized(2, 3, 4), quantized(1, 1, 4, scale=0.013)], bytes_out)
    halves = [tensor(RANDOM.uniform(-2, 2, 6), "float16") for _ in range(2)]
    case("Addition", "float16", [], halves, info((6,), "float16"))
    for name, function in members("ActivationFunction"):
        low, offset = (0, 0) if name.endswith("Sqrt") else (-2, 120)
        fields = {"Function": function, "A": 1.5, "B": 0.25}
        described("Activation", name, [real(2, 3, 4, low=low)], (2, 3, 4), **fields)
        described(
            "Activation", f"{name} uint8", [quantized(2, 3, 4, offset=offset)], bytes_out, **fields
        )
    for name, operation in members("UnaryOperation"):
        described("ElementwiseUnary", name, [real(7, low=0.1)], (7,), Operation=operation)
    case("Floor", "", [], [real(9)], (9,))
    case("Quantize", "", [], [real(9)], info((9,), "int8", 0.01, -3))
    case("Dequantize", "", [], [quantized(9, dtype="int16", offset=0)], (9,))
    for name, function in members("ArgMinMaxFunction"):
        indices = info((2, 4), "int32")
        described("ArgMinMax", name, [real(2, 3, 4)], indices, Function=function, Axis=1)
    described("Mean", "all", [real(2, 3, 4)], (1,))
    described("Mean", "kept", [real(2, 3, 4)], (1, 3, 1), Axis=[0, 2], KeepDims=True)
    softmax = describe("Softmax", Beta=0.5, Axis=1)
    case("Softmax", "axis", [softmax], [real(2, 3, 4)], (2, 3, 4))
    case("Softmax", "uint8", [softmax], [quantized(2, 9)], info((2, 9), "uint8", 1 / 256))
    case("LogSoftmax", "", [softmax], [real(2, 3, 4)], (2, 3, 4))


def images(name, layout):
    def shape(n, c, h, w):
        return (n, c, h, w) if layout == NCHW else (n, h, w, c)

    def spatial(kind, variant, output, constants=(), x=None, **fields):
        x = x or real(*shape(2, 4, 6, 8))
        output = shape(*output) if isinstance(output, tuple) else output
        described(
            kind, f"{name} {variant}", [x], output, constants=constants, DataLayout=layout, **fields
        )

    window = {"StrideX": 2, "StrideY": 1, "PadLeft": 1, "PadBottom": 1}
    biased = {**window, "BiasEnabled": True}
    weights = real(*shape(3, 4, 2, 3))
    spatial("Convolution2d", "", (2, 3, 5, 4), [weights, real(3)], DilationY=2, **biased)
    spatial("Convolution2d", "no bias", (2, 3, 6, 4), [weights], **window)
    spatial(
        "Convolution2d",
        "uint8",
        info(shape(2, 3, 6, 4), "uint8", 0.11, 128),
        [quantized(*shape(3, 4, 2, 3), scale=0.01), tensor([900, -70, 5], "int32", 0.0002)],
        quantized(*shape(2, 4, 6, 8)),
        **biased,
    )
    spatial("DepthwiseConvolution2d", "", (2, 8, 6, 4), [real(2, 4, 2, 3), real(8)], **biased)
    one = real(*shape(1, 4, 6, 8))  # Arm NN 20.08 aborts on a batch here.
    spatial("TransposeConvolution2d", "", (1, 3, 6, 16), [weights, real(3)], one, **biased)

    pool = {"PoolWidth": 3, "PoolHeight": 2, "StrideX": 2, "StrideY": 2, "PadTop": 1}
    for kind, function in members("PoolingAlgorithm"):
        for method_name, method in members("PaddingMethod"):
            fields = {**pool, "PoolType": function, "PaddingMethod": method}
            spatial("Pooling2d", f"{kind} {method_name}", (2, 4, 3, 3), **fields)
            fields["OutputShapeRounding"] = ann.OutputShapeRounding_Ceiling
            spatial("Pooling2d", f"{kind} {method_name} ceiling", (2, 4, 4, 4), **fields)
        spatial(
            "Pooling2d",
            f"{kind} global",
            (2, 4, 1, 1),
            PoolType=function,
            PoolWidth=8,
            PoolHeight=6,
        )

    for kind, method in members("ResizeMethod"):
        size = {"Method": method, "TargetHeight": 11, "TargetWidth": 5}
        spatial("Resize", kind, (2, 4, 11, 5), **size)
        spatial("Resize", f"{kind} corners", (2, 4, 11, 5), AlignCorners=True, **size)
        spatial("Resize", f"{kind} centres", (2, 4, 11, 5), HalfPixelCenters=True, **size)

    same = (2, 4, 6, 8)
    spatial("BatchNormalization", "", same, [real(4), real(4, low=0.1), real(4), real(4)])
    spatial("InstanceNormalization", "", same, Gamma=1.5, Beta=-0.5, Eps=0.01)
    spatial("L2Normalization", "", same, Eps=4.0)
    fields = {"NormSize": 3, "Alpha": 0.3, "Beta": 0.75, "K": 2.0}
    spatial("Normalization", "across", same, **fields)
    if layout == NCHW:  # Arm NN 20.08 gives other values for the same image in NHWC.
        within = ann.NormalizationAlgorithmChannel_Within
        spatial("Normalization", "within", same, NormChannelType=within, **fields)
    spatial("SpaceToDepth", "", (2, 16, 3, 4), BlockSize=2)
    spatial("DepthToSpace", "", (2, 1, 12, 16), BlockSize=2)
    spatial("SpaceToBatchNd", "", (12, 4, 4, 3), BlockShape=[2, 3], PadList=[(1, 1), (0, 1)])
    spatial("BatchToSpaceNd", "", (1, 4, 11, 7), BlockShape=[2, 1], Crops=[(1, 0), (0, 1)])


def movement():
    x = real(2, 3, 4)
    described("Reshape", "", [x], (4, 6), TargetShape=ann.TensorShape((4, 6)))
    described("Permute", "", [x], (4, 2, 3), DimMappings=ann.PermutationVector((1, 2, 0)))
    padding = {"PadList": [(0, 1), (2, 0), (1, 1)], "PadValue": 3.0}
    described("Pad", "", [x], (3, 5, 6), **padding)
    described("Pad", "uint8", [quantized(2, 3, 4)], info((3, 5, 6), "uint8", 0.02, 120), **padding)
    described("Slice", "", [x], (1, 2, 3), Begin=[1, 0, 1], Size=[1, 2, 3])
    cut = {"Begin": [1, -1, 1], "End": [2, 0, 0], "Stride": [1, -1, 2]}
    described("StridedSlice", "", [x], (2, 2), EndMask=4, ShrinkAxisMask=1, **cut)
    described("Gather", "", [x, tensor([1, 1, 0], "int32")], (3, 3, 4))
    shape = ann.TensorShape((2, 3, 4))
    described("Stack", "", [x, real(2, 3, 4)], (2, 3, 2, 4), Axis=2, NumInputs=2, InputShape=shape)
    described("Fill", "", [tensor([1, 2, 3, 1], "int32")], (1, 2, 3, 1), Value=2.5)
    case("Constant", "", [x], [], (2, 3, 4))

    concat = ann.CreateDescriptorForConcatenation([shape, ann.TensorShape((2, 1, 4))], 1)
    case("Concat", "", [concat], [x, real(2, 1, 4)], (2, 4, 4))
    parts = [quantized(2, 3, 4), quantized(2, 1, 4, scale=0.013, offset=9)]
    case("Concat", "uint8", [concat], parts, info((2, 4, 4), "uint8", 0.02, 120))
    splitter = ann.SplitterDescriptor(2, 3)
    splitter.SetViewOriginCoord(1, 2, 1)
    for view, sizes in enumerate([(2, 3, 1), (2, 3, 3)]):
        for axis, size in enumerate(sizes):
            splitter.SetViewSize(view, axis, size)
    case("Splitter", "", [splitter], [x], (2, 3, 1), (2, 3, 3))


def dense():
    described("FullyConnected", "", [real(2, 3, 2, 2)], (2, 5), constants=[real(12, 5)])
    described(
        "FullyConnected",
        "int8",
        [quantized(2, 12, dtype="int8", offset=-4)],
        info((2, 3), "int8", 0.07, 5),
        constants=[
            quantized(3, 12, dtype="int8", scale=0.01, offset=0),
            tensor([900, -70, 5], "int32", 0.0002),
        ],
        TransposeWeightMatrix=True,
        BiasEnabled=True,
    )


def lstm(variant, *, cifg, extras):
    batch, features, cells, outputs = 2, 3, 4, 5 if extras else 4
    constants = {}
    for gate in ["Input", "Forget", "Cell", "Output"][cifg:]:
        constants[f"InputTo{gate}Weights"] = real(cells, features)
        constants[f"RecurrentTo{gate}Weights"] = real(cells, outputs)
        constants["CellBias" if gate == "Cell" else f"{gate}GateBias"] = real(cells)
        if extras:
            constants[f"{gate}LayerNormWeights"] = real(cells)
        if extras and gate != "Cell":
            constants[f"CellTo{gate}Weights"] = real(cells)
    if extras:
        constants.update(ProjectionWeights=real(outputs, cells), ProjectionBias=real(outputs))
    parameters = ann.LstmInputParams()
    for name, constant in constants.items():
        setattr(parameters, f"m_{name}", constant)
    descriptor = describe(
        "Lstm",
        ActivationFunc=4,
        CifgEnabled=cifg,
        PeepholeEnabled=extras,
        LayerNormEnabled=extras,
        ProjectionEnabled=extras,
        ClippingThresCell=1.0,
        ClippingThresProj=1.5,
    )
    hidden, cell, scratch = (batch, outputs), (batch, cells), (batch, cells * (4 - cifg))
    inputs = [real(batch, features), real(*hidden), real(*cell)]
    case(
        "Lstm", variant, [descriptor, parameters], inputs, scratch, hidden, cell, hidden, ignored=1
    )


def detection(variant, regular):
    anchors = tensor(np.hstack([RANDOM.uniform(0, 1, (12, 2)), RANDOM.uniform(0.3, 0.6, (12, 2))]))
    described(
        "DetectionPostProcess",
        variant,
        [real(1, 12, 4), real(1, 12, 3, low=0, high=1)],
        *[(1, 3, 4), (1, 3), (1, 3), (1,)],
        constants=[anchors],
        MaxDetections=3,
        DetectionsPerClass=2,
        NumClasses=2,
        NmsIouThreshold=0.3,
        UseRegularNms=regular,
        ScaleY=10.0,
        ScaleX=9.0,
        ScaleH=5.0,
        ScaleW=4.0,
    )


classifier()
elementwise()
images("NCHW", NCHW)
images("NHWC", NHWC)
movement()
dense()
lstm("plain", cifg=False, extras=False)
lstm("coupled", cifg=True, extras=False)
lstm("full", cifg=False, extras=True)
detection("fast", regular=False)
detection("regular", regular=True)
np.savez(sys.argv[1], **RESULTS)
