"""values.py: prints what the small classes and functions give, and every default."""

import numpy as np

import pyarmnn as ann


def attempt(function, *arguments):
    try:
        return function(*arguments)
    except (RuntimeError, TypeError, ValueError) as error:
        kinds = RuntimeError, TypeError, ValueError
        return next(kind.__name__ for kind in kinds if isinstance(error, kind))


print("version", ann.GetVersion(), ann.GetMajorVersion(), ann.GetMinorVersion())

for dtype in "uint8", "int8", "int16", "int32", "float32":
    for scale, offset in (1.0, 0), (0.1, 3), (0.0078125, -5):
        reals = -1e6, -2.5, -0.5, -0.04, 0.0, 0.25, 0.5, 1.5, 2.5, 77.7, 1e6
        print("quantize", [attempt(ann.quantize, x, scale, offset, dtype) for x in reals])
        stored = -129, -1, 0, 7, 255, 256
        print("dequantize", [attempt(ann.dequantize, x, scale, offset, dtype) for x in stored])

info = ann.TensorInfo(ann.TensorShape((2, 3)), ann.DataType_QAsymmU8, 0.1, 7)
copy = ann.TensorInfo(info)
copy.SetQuantizationOffset(8)
copy.GetShape()[1] = 5
print("info", info, copy, info.GetQuantizationScale(), copy.GetNumBytes(), tuple(copy.GetShape()))
print("match", info.IsTypeSpaceMatch(copy), info.IsTypeSpaceMatch(ann.TensorInfo(info)))

constant = ann.ConstTensor(info, np.arange(6, dtype=np.uint8).reshape(3, 2))
print("tensors", constant, constant.get_memory_area(), ann.Tensor(info), ann.ConstTensor(constant))
for data in np.zeros(6, np.int8), np.zeros(5, np.uint8), [0] * 6:
    print("bad data", attempt(ann.make_input_tensors, [(0, info)], [data]))
print("bad count", attempt(ann.make_input_tensors, [(0, info)], []))

forward, back = ann.PermutationVector((0, 2, 3, 1)), ann.PermutationVector((0, 3, 1, 2))
print("permutation", forward.GetSize(), forward[1], forward.IsInverse(back), back.IsInverse(back))

shapes = [ann.TensorShape((2, 1)), ann.TensorShape((2, 3))]
concat = ann.CreateDescriptorForConcatenation(shapes, 1)
print("concat", concat.GetConcatAxis(), concat.GetNumViews(), concat.GetViewOrigin(1))
print("bad view", attempt(concat.SetViewOriginCoord, 5, 0, 1))

cut = ann.StridedSliceDescriptor([-2, 1], [9, -9], [1, -1])
for axis in 0, 1:
    start = cut.GetStartForAxis(ann.TensorShape((4, 5)), axis)
    print("slice", start, cut.GetStopForAxis(ann.TensorShape((4, 5)), axis, start))

network = ann.INetwork()
first, second = network.AddInputLayer(0, "first"), network.AddAdditionLayer()
slot = first.GetOutputSlot(0)
print("layers", first.GetName(), second.GetName(), second.GetNumInputSlots())
print("connect", slot.Connect(second.GetInputSlot(0)), slot.Connect(second.GetInputSlot(1)))
slot.Disconnect(second.GetInputSlot(0))
print("slots", slot.GetNumConnections(), slot.CalculateIndexOnOwner(), slot.IsTensorInfoSet())
print("owner", second.GetInputSlot(1).GetConnection().GetOwningLayerGuid() == first.GetGuid())

backend = ann.BackendId("CpuRef")
print("backend", backend, backend.Get(), backend.IsCpuRef(), ann.BackendId("GpuAcc").IsCpuRef())
print("no file", attempt(ann.ITfLiteParser().CreateNetworkFromBinaryFile, "missing.tflite"))

for name in sorted(dir(ann)):
    member = getattr(ann, name)
    if callable(member) and not name.startswith("_") and name != "obj":  # A stray loop variable.
        print("name", name)
    if name[0].isupper() and isinstance(member, int):
        print("name", name, member)
    elif name[0].isupper() and isinstance(member, type):
        for attribute in dir(member):
            if attribute[0].isupper() or attribute.startswith("m_"):
                print("name", name, attribute)
        if name.endswith(("Descriptor", "Options", "Properties")):
            for field in dir(member):
                default = getattr(member(), field) if field.startswith("m_") else None
                if isinstance(default, (int, float, str, list)):
                    print("name", name, field, repr(default))
