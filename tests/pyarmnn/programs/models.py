"""models.py MODEL INPUT.npy RESULT.npz: one inference, as PyArmNN's samples do it."""

import sys

import numpy as np

import pyarmnn as ann

model_file, input_file, result_file = sys.argv[1:]

parser = ann.ITfLiteParser()
network = parser.CreateNetworkFromBinaryFile(model_file)
graph_id = parser.GetSubgraphCount() - 1
input_names = parser.GetSubgraphInputTensorNames(graph_id)
output_names = parser.GetSubgraphOutputTensorNames(graph_id)
inputs = [parser.GetNetworkInputBindingInfo(graph_id, name) for name in input_names]
outputs = [parser.GetNetworkOutputBindingInfo(graph_id, name) for name in output_names]

runtime = ann.IRuntime(ann.CreationOptions())
optimized, messages = ann.Optimize(
    network, [ann.BackendId("CpuRef")], runtime.GetDeviceSpec(), ann.OptimizerOptions()
)
print(input_names, output_names, messages, runtime.LoadNetwork(optimized))
for binding_id, info in inputs + outputs:
    print(binding_id, info, info.GetShape())
print(runtime.GetInputTensorInfo(0, inputs[0][0]), runtime.GetOutputTensorInfo(0, outputs[0][0]))

input_tensors = ann.make_input_tensors(inputs, [np.load(input_file).flatten()])
output_tensors = ann.make_output_tensors(outputs)
runtime.EnqueueWorkload(0, input_tensors, output_tensors)
np.savez(result_file, *ann.workload_tensors_to_ndarray(output_tensors))
runtime.UnloadNetwork(0)
