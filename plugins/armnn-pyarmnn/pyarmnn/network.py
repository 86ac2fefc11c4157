"""INetwork, with a method to add each of Arm NN's layers."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import fields
from functools import partial
from typing import Any, NoReturn

from armnn_core import InvalidArgumentException, layers

from . import descriptors as d
from .assembly import Draft, input_rule, output_rule
from .backing import Facade
from .rules import arithmetic, movement, special, windows
from .rules.site import constant_of
from .slots import IConnectableLayer as Layer
from .tensors import ConstTensor
from .views import ConcatDescriptor, SplitterDescriptor

__all__ = ["INetwork"]

Name = str | None


class INetwork(Facade[Draft]):
    """Layers are checked by `Optimize`, when their connections and types are known."""

    def __init__(self) -> None:
        super().__init__(Draft())

    def _add(
        self,
        name: Name,
        rule: Callable[..., Any],
        *parameters: object,
        inputs: int = 1,
        outputs: int = 1,
    ) -> Layer:
        """Parameters are copied, so that a program can use its descriptors and arrays again."""
        if self._backing.parsed:
            raise InvalidArgumentException("layers cannot be added to a network from a file")
        copies = [constant_of(x) if isinstance(x, ConstTensor) else deepcopy(x) for x in parameters]
        self._backing.layers.append(layer := Layer(partial(rule, *copies), name, inputs, outputs))
        return layer

    def AddInputLayer(self, id: int, name: Name = None) -> Layer:
        return self._add(name, input_rule, id, inputs=0)

    def AddOutputLayer(self, id: int, name: Name = None) -> Layer:
        return self._add(name, output_rule, id, outputs=0)

    def AddActivationLayer(
        self, activationDescriptor: d.ActivationDescriptor, name: Name = None
    ) -> Layer:
        return self._add(name, arithmetic.activation, activationDescriptor)

    def AddAdditionLayer(self, name: Name = None) -> Layer:
        return self._add(name, arithmetic.elementwise, layers.Addition(), inputs=2)

    def AddArgMinMaxLayer(self, desc: d.ArgMinMaxDescriptor, name: Name = None) -> Layer:
        return self._add(name, arithmetic.arg_min_max, desc)

    def AddBatchNormalizationLayer(
        self,
        desc: d.BatchNormalizationDescriptor,
        mean: ConstTensor,
        variance: ConstTensor,
        beta: ConstTensor,
        gamma: ConstTensor,
        name: Name = None,
    ) -> Layer:
        return self._add(name, arithmetic.batch_normalization, desc, mean, variance, beta, gamma)

    def AddBatchToSpaceNdLayer(
        self, batchToSpaceNdDescriptor: d.BatchToSpaceNdDescriptor, name: Name = None
    ) -> Layer:
        return self._add(name, movement.batch_to_space, batchToSpaceNdDescriptor)

    def AddComparisonLayer(
        self, comparisonDescriptor: d.ComparisonDescriptor, name: Name = None
    ) -> Layer:
        return self._add(name, arithmetic.comparison, comparisonDescriptor, inputs=2)

    def AddConcatLayer(self, concatDescriptor: ConcatDescriptor, name: Name = None) -> Layer:
        return self._add(
            name, movement.concat, concatDescriptor, inputs=concatDescriptor.GetNumViews()
        )

    def AddConstantLayer(self, input: ConstTensor, name: Name = None) -> Layer:
        return self._add(name, movement.constant, input, inputs=0)

    def AddConvolution2dLayer(
        self,
        convolution2dDescriptor: d.Convolution2dDescriptor,
        weights: ConstTensor,
        biases: ConstTensor | None = None,
        name: Name = None,
    ) -> Layer:
        return self._add(name, windows.convolution, convolution2dDescriptor, weights, biases)

    def AddDepthToSpaceLayer(
        self, depthToSpaceDescriptor: d.DepthToSpaceDescriptor, name: Name = None
    ) -> Layer:
        return self._add(name, movement.depth_to_space, depthToSpaceDescriptor)

    def AddDepthwiseConvolution2dLayer(
        self,
        convolution2dDescriptor: d.DepthwiseConvolution2dDescriptor,
        weights: ConstTensor,
        biases: ConstTensor | None = None,
        name: Name = None,
    ) -> Layer:
        return self._add(
            name, windows.depthwise_convolution, convolution2dDescriptor, weights, biases
        )

    def AddDequantizeLayer(self, name: Name = None) -> Layer:
        return self._add(name, arithmetic.elementwise, layers.Dequantize())

    def AddDetectionPostProcessLayer(
        self, descriptor: d.DetectionPostProcessDescriptor, anchors: ConstTensor, name: Name = None
    ) -> Layer:
        return self._add(name, special.detection, descriptor, anchors, inputs=2, outputs=4)

    def AddDivisionLayer(self, name: Name = None) -> Layer:
        return self._add(name, arithmetic.elementwise, layers.Division(), inputs=2)

    def AddElementwiseUnaryLayer(
        self, elementwiseUnaryDescriptor: d.ElementwiseUnaryDescriptor, name: Name = None
    ) -> Layer:
        return self._add(name, arithmetic.unary, elementwiseUnaryDescriptor)

    def AddFillLayer(self, fillDescriptor: d.FillDescriptor, name: Name = None) -> Layer:
        return self._add(name, movement.fill, fillDescriptor)

    def AddFloorLayer(self, name: Name = None) -> Layer:
        return self._add(name, arithmetic.elementwise, layers.Floor())

    def AddFullyConnectedLayer(
        self,
        fullyConnectedDescriptor: d.FullyConnectedDescriptor,
        weights: ConstTensor,
        biases: ConstTensor | None = None,
        name: Name = None,
    ) -> Layer:
        return self._add(name, windows.fully_connected, fullyConnectedDescriptor, weights, biases)

    def AddGatherLayer(self, descriptor: d.GatherDescriptor, name: Name = None) -> Layer:
        return self._add(name, movement.gather, descriptor, inputs=2)

    def AddInstanceNormalizationLayer(
        self, desc: d.InstanceNormalizationDescriptor, name: Name = None
    ) -> Layer:
        return self._add(name, arithmetic.instance_normalization, desc)

    def AddL2NormalizationLayer(
        self, desc: d.L2NormalizationDescriptor, name: Name = None
    ) -> Layer:
        return self._add(name, arithmetic.l2_normalization, desc)

    def AddLogSoftmaxLayer(
        self, logSoftmaxDescriptor: d.LogSoftmaxDescriptor, name: Name = None
    ) -> Layer:
        return self._add(name, arithmetic.log_softmax, logSoftmaxDescriptor)

    def AddLstmLayer(
        self, descriptor: d.LstmDescriptor, params: d.LstmInputParams, name: Name = None
    ) -> Layer:
        given = {field.name: getattr(params, field.name) for field in fields(params)}
        constants = {field: constant_of(x) for field, x in given.items() if x is not None}
        return self._add(name, special.lstm, descriptor, constants, inputs=3, outputs=4)

    def AddMaximumLayer(self, name: Name = None) -> Layer:
        return self._add(name, arithmetic.elementwise, layers.Maximum(), inputs=2)

    def AddMeanLayer(self, meanDescriptor: d.MeanDescriptor, name: Name = None) -> Layer:
        return self._add(name, arithmetic.mean, meanDescriptor)

    def AddMinimumLayer(self, name: Name = None) -> Layer:
        return self._add(name, arithmetic.elementwise, layers.Minimum(), inputs=2)

    def AddMultiplicationLayer(self, name: Name = None) -> Layer:
        return self._add(name, arithmetic.elementwise, layers.Multiplication(), inputs=2)

    def AddNormalizationLayer(
        self, normalizationDescriptor: d.NormalizationDescriptor, name: Name = None
    ) -> Layer:
        return self._add(name, arithmetic.normalization, normalizationDescriptor)

    def AddPadLayer(self, padDescriptor: d.PadDescriptor, name: Name = None) -> Layer:
        return self._add(name, movement.pad, padDescriptor)

    def AddPermuteLayer(self, permuteDescriptor: d.PermuteDescriptor, name: Name = None) -> Layer:
        return self._add(name, movement.permute, permuteDescriptor)

    def AddPooling2dLayer(
        self, pooling2dDescriptor: d.Pooling2dDescriptor, name: Name = None
    ) -> Layer:
        return self._add(name, windows.pooling, pooling2dDescriptor)

    def AddPreluLayer(self, name: Name = None) -> Layer:
        return self._add(name, arithmetic.elementwise, layers.Prelu(), inputs=2)

    def AddQuantizeLayer(self, name: Name = None) -> Layer:
        return self._add(name, arithmetic.elementwise, layers.Quantize())

    def AddRankLayer(self, name: Name = None) -> Layer:
        return self._add(name, movement.rank)

    def AddReshapeLayer(self, reshapeDescriptor: d.ReshapeDescriptor, name: Name = None) -> Layer:
        return self._add(name, movement.reshape, reshapeDescriptor)

    def AddResizeLayer(self, resizeDescriptor: d.ResizeDescriptor, name: Name = None) -> Layer:
        return self._add(name, windows.resize, resizeDescriptor)

    def AddSliceLayer(self, sliceDescriptor: d.SliceDescriptor, name: Name = None) -> Layer:
        return self._add(name, movement.slice_, sliceDescriptor)

    def AddSoftmaxLayer(self, softmaxDescriptor: d.SoftmaxDescriptor, name: Name = None) -> Layer:
        return self._add(name, arithmetic.softmax, softmaxDescriptor)

    def AddSpaceToBatchNdLayer(
        self, spaceToBatchNdDescriptor: d.SpaceToBatchNdDescriptor, name: Name = None
    ) -> Layer:
        return self._add(name, movement.space_to_batch, spaceToBatchNdDescriptor)

    def AddSpaceToDepthLayer(
        self, spaceToDepthDescriptor: d.SpaceToDepthDescriptor, name: Name = None
    ) -> Layer:
        return self._add(name, movement.space_to_depth, spaceToDepthDescriptor)

    def AddSplitterLayer(self, splitterDescriptor: SplitterDescriptor, name: Name = None) -> Layer:
        return self._add(
            name, movement.splitter, splitterDescriptor, outputs=splitterDescriptor.GetNumViews()
        )

    def AddStackLayer(self, descriptor: d.StackDescriptor, name: Name = None) -> Layer:
        return self._add(name, movement.stack, descriptor, inputs=descriptor.m_NumInputs)

    def AddStandInLayer(self, descriptor: d.StandInDescriptor, name: Name = None) -> Layer:
        return self._add(
            name, special.stand_in, inputs=descriptor.m_NumInputs, outputs=descriptor.m_NumOutputs
        )

    def AddStridedSliceLayer(
        self, stridedSliceDescriptor: d.StridedSliceDescriptor, name: Name = None
    ) -> Layer:
        return self._add(name, movement.strided_slice, stridedSliceDescriptor)

    def AddSubtractionLayer(self, name: Name = None) -> Layer:
        return self._add(name, arithmetic.elementwise, layers.Subtraction(), inputs=2)

    def AddTransposeConvolution2dLayer(
        self,
        descriptor: d.TransposeConvolution2dDescriptor,
        weights: ConstTensor,
        biases: ConstTensor | None = None,
        name: Name = None,
    ) -> Layer:
        return self._add(name, windows.transpose_convolution, descriptor, weights, biases)

    def AddMergeLayer(self, name: Name = None) -> NoReturn:
        raise NotImplementedError("Merge layers are not supported: a network has no branches")

    def AddSwitchLayer(self, name: Name = None) -> NoReturn:
        raise NotImplementedError("Switch layers are not supported: a network has no branches")

    def AddQuantizedLstmLayer(
        self, params: d.QuantizedLstmInputParams, name: Name = None
    ) -> NoReturn:
        raise NotImplementedError(
            "QuantizedLstm layers are not supported; use AddLstmLayer, or a .tflite file"
        )
