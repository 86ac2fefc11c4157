"""The parameters of layers. Fields are in the order in which Arm NN's constructors take them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from . import enums
from .enums import DataLayout_NCHW, DataLayout_NHWC
from .tensors import ConstTensor, TensorShape

__all__ = [
    "ActivationDescriptor",
    "ArgMinMaxDescriptor",
    "BatchNormalizationDescriptor",
    "BatchToSpaceNdDescriptor",
    "ComparisonDescriptor",
    "Convolution2dDescriptor",
    "DepthToSpaceDescriptor",
    "DepthwiseConvolution2dDescriptor",
    "DetectionPostProcessDescriptor",
    "ElementwiseUnaryDescriptor",
    "FakeQuantizationDescriptor",
    "FillDescriptor",
    "FullyConnectedDescriptor",
    "GatherDescriptor",
    "InstanceNormalizationDescriptor",
    "L2NormalizationDescriptor",
    "LogSoftmaxDescriptor",
    "LstmDescriptor",
    "LstmInputParams",
    "MeanDescriptor",
    "NormalizationDescriptor",
    "PadDescriptor",
    "PermutationVector",
    "PermuteDescriptor",
    "Pooling2dDescriptor",
    "QuantizedLstmInputParams",
    "ReshapeDescriptor",
    "ResizeDescriptor",
    "SliceDescriptor",
    "SoftmaxDescriptor",
    "SpaceToBatchNdDescriptor",
    "SpaceToDepthDescriptor",
    "StackDescriptor",
    "StandInDescriptor",
    "StridedSliceDescriptor",
    "TransposeConvolution2dDescriptor",
]

_NO_PADDING = ((0, 0), (0, 0))


@dataclass(slots=True)
class ActivationDescriptor:
    m_Function: int = enums.ActivationFunction_Sigmoid
    m_A: float = 0.0
    m_B: float = 0.0


@dataclass(slots=True)
class ArgMinMaxDescriptor:
    m_Function: int = enums.ArgMinMaxFunction_Min
    m_Axis: int = -1


@dataclass(slots=True)
class BatchNormalizationDescriptor:
    m_Eps: float = float(np.float32(1e-4))
    m_DataLayout: int = DataLayout_NCHW


@dataclass(slots=True)
class BatchToSpaceNdDescriptor:
    m_BlockShape: Sequence[int] = field(default_factory=lambda: [1, 1])
    m_Crops: Sequence[tuple[int, int]] = field(default_factory=lambda: [*_NO_PADDING])
    m_DataLayout: int = DataLayout_NCHW


@dataclass(slots=True)
class ComparisonDescriptor:
    m_Operation: int = enums.ComparisonOperation_Equal


@dataclass(slots=True, kw_only=True)
class Window:
    """What convolutions and pooling have in common."""

    m_PadLeft: int = 0
    m_PadRight: int = 0
    m_PadTop: int = 0
    m_PadBottom: int = 0
    m_StrideX: int = 0
    m_StrideY: int = 0
    m_DataLayout: int = DataLayout_NCHW


@dataclass(slots=True, kw_only=True)
class Convolution2dDescriptor(Window):
    m_DilationX: int = 1
    m_DilationY: int = 1
    m_BiasEnabled: bool = False


@dataclass(slots=True, kw_only=True)
class DepthwiseConvolution2dDescriptor(Convolution2dDescriptor):
    pass


@dataclass(slots=True, kw_only=True)
class TransposeConvolution2dDescriptor(Window):
    m_BiasEnabled: bool = False
    m_OutputShapeEnabled: bool = False
    m_OutputShape: Sequence[int] = field(default_factory=list)


@dataclass(slots=True, kw_only=True)
class Pooling2dDescriptor(Window):
    m_PoolType: int = enums.PoolingAlgorithm_Max
    m_PoolWidth: int = 0
    m_PoolHeight: int = 0
    m_OutputShapeRounding: int = enums.OutputShapeRounding_Floor
    m_PaddingMethod: int = enums.PaddingMethod_Exclude


@dataclass(slots=True)
class DepthToSpaceDescriptor:
    m_BlockSize: int = 1
    m_DataLayout: int = DataLayout_NHWC


@dataclass(slots=True)
class SpaceToDepthDescriptor(DepthToSpaceDescriptor):
    pass


@dataclass(slots=True, kw_only=True)
class DetectionPostProcessDescriptor:
    m_MaxDetections: int = 0
    m_MaxClassesPerDetection: int = 1
    m_DetectionsPerClass: int = 1
    m_NmsScoreThreshold: float = 0.0
    m_NmsIouThreshold: float = 0.0
    m_NumClasses: int = 0
    m_UseRegularNms: bool = False
    m_ScaleX: float = 0.0
    m_ScaleY: float = 0.0
    m_ScaleW: float = 0.0
    m_ScaleH: float = 0.0


@dataclass(slots=True)
class ElementwiseUnaryDescriptor:
    m_Operation: int = enums.UnaryOperation_Abs


@dataclass(slots=True)
class FakeQuantizationDescriptor:
    m_Min: float = -6.0
    m_Max: float = 6.0


@dataclass(slots=True)
class FillDescriptor:
    m_Value: float = 0.0


@dataclass(slots=True)
class FullyConnectedDescriptor:
    m_BiasEnabled: bool = False
    m_TransposeWeightMatrix: bool = False


@dataclass(slots=True)
class GatherDescriptor:
    m_Axis: int = 0


@dataclass(slots=True)
class InstanceNormalizationDescriptor:
    m_Gamma: float = 1.0
    m_Beta: float = 0.0
    m_Eps: float = float(np.float32(1e-12))
    m_DataLayout: int = DataLayout_NCHW


@dataclass(slots=True)
class L2NormalizationDescriptor:
    m_Eps: float = float(np.float32(1e-12))
    m_DataLayout: int = DataLayout_NCHW


@dataclass(slots=True, kw_only=True)
class LstmDescriptor:
    m_ActivationFunc: int = 1
    m_ClippingThresCell: float = 0.0
    m_ClippingThresProj: float = 0.0
    m_CifgEnabled: bool = True
    m_PeepholeEnabled: bool = False
    m_ProjectionEnabled: bool = False
    m_LayerNormEnabled: bool = False


@dataclass(slots=True, kw_only=True)
class QuantizedLstmInputParams:
    m_InputToInputWeights: ConstTensor | None = None
    m_InputToForgetWeights: ConstTensor | None = None
    m_InputToCellWeights: ConstTensor | None = None
    m_InputToOutputWeights: ConstTensor | None = None
    m_RecurrentToInputWeights: ConstTensor | None = None
    m_RecurrentToForgetWeights: ConstTensor | None = None
    m_RecurrentToCellWeights: ConstTensor | None = None
    m_RecurrentToOutputWeights: ConstTensor | None = None
    m_InputGateBias: ConstTensor | None = None
    m_ForgetGateBias: ConstTensor | None = None
    m_CellBias: ConstTensor | None = None
    m_OutputGateBias: ConstTensor | None = None


@dataclass(slots=True, kw_only=True)
class LstmInputParams(QuantizedLstmInputParams):
    m_CellToInputWeights: ConstTensor | None = None
    m_CellToForgetWeights: ConstTensor | None = None
    m_CellToOutputWeights: ConstTensor | None = None
    m_InputLayerNormWeights: ConstTensor | None = None
    m_ForgetLayerNormWeights: ConstTensor | None = None
    m_CellLayerNormWeights: ConstTensor | None = None
    m_OutputLayerNormWeights: ConstTensor | None = None
    m_ProjectionWeights: ConstTensor | None = None
    m_ProjectionBias: ConstTensor | None = None


@dataclass(slots=True)
class MeanDescriptor:
    m_Axis: Sequence[int] = field(default_factory=list)
    m_KeepDims: bool = False


@dataclass(slots=True, kw_only=True)
class NormalizationDescriptor:
    m_NormChannelType: int = enums.NormalizationAlgorithmChannel_Across
    m_NormMethodType: int = enums.NormalizationAlgorithmMethod_LocalBrightness
    m_NormSize: int = 0
    m_Alpha: float = 0.0
    m_Beta: float = 0.0
    m_K: float = 0.0
    m_DataLayout: int = DataLayout_NCHW


@dataclass(slots=True)
class PadDescriptor:
    m_PadList: Sequence[tuple[int, int]] = field(default_factory=list)
    m_PadValue: float = 0.0


class PermutationVector:
    """Where each axis of the input goes: the inverse of the order of `numpy.transpose`."""

    def __init__(self, dimMappings: Iterable[int] = ()) -> None:
        self._targets = tuple(dimMappings)
        if sorted(self._targets) != list(range(len(self._targets))):
            raise RuntimeError(f"{self._targets} is not a permutation")

    def GetSize(self) -> int:
        return len(self._targets)

    def IsInverse(self, other: "PermutationVector") -> bool:
        return np.argsort(self._targets).tolist() == list(other)

    def __getitem__(self, axis: int) -> int:
        return self._targets[axis]

    def __iter__(self) -> Iterator[int]:
        return iter(self._targets)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, PermutationVector) and self._targets == other._targets


@dataclass(slots=True)
class PermuteDescriptor:
    m_DimMappings: PermutationVector = field(default_factory=PermutationVector)


@dataclass(slots=True)
class ReshapeDescriptor:
    m_TargetShape: TensorShape = field(default_factory=TensorShape)


@dataclass(slots=True, kw_only=True)
class ResizeDescriptor:
    m_TargetWidth: int = 0
    m_TargetHeight: int = 0
    m_Method: int = enums.ResizeMethod_NearestNeighbor
    m_DataLayout: int = DataLayout_NCHW
    m_AlignCorners: bool = False
    m_HalfPixelCenters: bool = False


@dataclass(slots=True)
class SliceDescriptor:
    m_Begin: Sequence[int] = field(default_factory=list)
    m_Size: Sequence[int] = field(default_factory=list)


@dataclass(slots=True)
class SoftmaxDescriptor:
    m_Beta: float = 1.0
    m_Axis: int = -1


LogSoftmaxDescriptor = SoftmaxDescriptor


@dataclass(slots=True)
class SpaceToBatchNdDescriptor:
    m_BlockShape: Sequence[int] = field(default_factory=lambda: [1, 1])
    m_PadList: Sequence[tuple[int, int]] = field(default_factory=lambda: [*_NO_PADDING])
    m_DataLayout: int = DataLayout_NCHW


@dataclass(slots=True)
class StackDescriptor:
    m_Axis: int = 0
    m_NumInputs: int = 0
    m_InputShape: TensorShape = field(default_factory=TensorShape)


@dataclass(slots=True)
class StandInDescriptor:
    m_NumInputs: int = 0
    m_NumOutputs: int = 0


@dataclass(slots=True)
class StridedSliceDescriptor:
    m_Begin: Sequence[int] = field(default_factory=list)
    m_End: Sequence[int] = field(default_factory=list)
    m_Stride: Sequence[int] = field(default_factory=list)
    m_BeginMask: int = 0
    m_EndMask: int = 0
    m_ShrinkAxisMask: int = 0
    m_EllipsisMask: int = 0
    m_NewAxisMask: int = 0
    m_DataLayout: int = DataLayout_NCHW

    def GetStartForAxis(self, inputShape: TensorShape, axis: int) -> int:
        start = slice_of(self, axis).indices(inputShape[axis])[0]
        return min(max(start, 0), inputShape[axis] - 1)

    def GetStopForAxis(self, inputShape: TensorShape, axis: int, startForAxis: int) -> int:
        if self.m_ShrinkAxisMask >> axis & 1:
            return startForAxis + 1
        return slice_of(self, axis).indices(inputShape[axis])[1]


def slice_of(d: StridedSliceDescriptor, axis: int) -> slice:
    return slice(
        None if d.m_BeginMask >> axis & 1 else d.m_Begin[axis],
        None if d.m_EndMask >> axis & 1 else d.m_End[axis],
        d.m_Stride[axis],
    )
