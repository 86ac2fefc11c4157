"""Arm NN's enumerations, which PyArmNN offers as flat integers."""

ActivationFunction_Sigmoid = 0
ActivationFunction_TanH = 1
ActivationFunction_Linear = 2
ActivationFunction_ReLu = 3
ActivationFunction_BoundedReLu = 4
ActivationFunction_SoftReLu = 5
ActivationFunction_LeakyReLu = 6
ActivationFunction_Abs = 7
ActivationFunction_Sqrt = 8
ActivationFunction_Square = 9

ArgMinMaxFunction_Min = 0
ArgMinMaxFunction_Max = 1

ComparisonOperation_Equal = 0
ComparisonOperation_Greater = 1
ComparisonOperation_GreaterOrEqual = 2
ComparisonOperation_Less = 3
ComparisonOperation_LessOrEqual = 4
ComparisonOperation_NotEqual = 5

DataLayout_NCHW = 1
DataLayout_NHWC = 2

DataType_Float16 = 0
DataType_Float32 = 1
DataType_QAsymmU8 = 2
DataType_Signed32 = 3
DataType_Boolean = 4
DataType_QSymmS16 = 5
DataType_QSymmS8 = 7
DataType_QAsymmS8 = 8
DataType_Signed64 = 10  # From later releases; ArgMax and token inputs need it.

NormalizationAlgorithmChannel_Across = 0
NormalizationAlgorithmChannel_Within = 1

NormalizationAlgorithmMethod_LocalBrightness = 0
NormalizationAlgorithmMethod_LocalContrast = 1

OutputShapeRounding_Floor = 0
OutputShapeRounding_Ceiling = 1

PaddingMethod_IgnoreValue = 0
PaddingMethod_Exclude = 1

PoolingAlgorithm_Max = 0
PoolingAlgorithm_Average = 1
PoolingAlgorithm_L2 = 2

ResizeMethod_Bilinear = 0
ResizeMethod_NearestNeighbor = 1

UnaryOperation_Abs = 0
UnaryOperation_Exp = 1
UnaryOperation_Sqrt = 2
UnaryOperation_Rsqrt = 3
UnaryOperation_Neg = 4
