"""Runs layers as they stand, with no optimizer in between."""

from armnn_ref.backend import evaluate


def run_layers(layers, values):
    """`values`, a dict from tensors to arrays, with the outputs of `layers` added."""
    values = dict(values)
    for layer in layers:
        inputs = [values[x] if x.data is None else x.data for x in layer.inputs]
        values.update(zip(layer.outputs, evaluate(layer, *inputs)))
    return values


def run_directly(network, *inputs):
    values = run_layers(network.layers, zip(network.inputs.values(), inputs))
    return {name: values.get(x, x.data) for name, x in network.outputs.items()}
