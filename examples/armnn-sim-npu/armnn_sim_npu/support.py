"""What the chip can run, layer by layer."""

from armnn_core.backend import Layer, LayerSupportBase, Support, clamp_bounds, product_scales

PRODUCTS = ("Convolution2d", "DepthwiseConvolution", "FullyConnected")


class NpuSupport(LayerSupportBase):
    def is_convolution2d_supported(self, layer: Layer) -> Support:
        if layer.descriptor.groups != 1:
            return Support.no("it has no grouped convolution")
        return _product(layer)

    def is_depthwise_convolution_supported(self, layer: Layer) -> Support:
        return _product(layer)

    def is_fully_connected_supported(self, layer: Layer) -> Support:
        return _product(layer)

    def is_addition_supported(self, layer: Layer) -> Support:
        if any(x.is_constant or x.shape != layer.output.shape for x in layer.inputs):
            return Support.no("it only adds variables of one shape")
        return _int8(layer)

    def is_activation_supported(self, layer: Layer) -> Support:
        return _int8(layer) if clamp_bounds(layer) else Support.no("it is not a plain clamp")


def _int8(layer: Layer) -> Support:
    if all(x.quantization and x.dtype == "int8" for x in (*layer.inputs[:2], layer.output)):
        return Support.yes()
    return Support.no("it only computes in quantized int8")


def _product(layer: Layer) -> Support:
    x, weights, *bias = layer.inputs
    if not (answer := _int8(layer)):
        return answer
    if x.is_constant or not all(y.is_constant for y in (weights, *bias)):
        return Support.no("it needs a variable input and constant weights")
    if any(weights.quantization.zero_points):
        return Support.no("its weights have no zero points")
    if not all(2**-31 < scale < 1 for scale in product_scales(layer)):
        return Support.no("its multipliers lie between 2**-31 and 1")
    return Support.yes()
