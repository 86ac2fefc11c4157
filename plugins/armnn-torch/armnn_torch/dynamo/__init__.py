"""The `torch.compile` backend.

`tracing` turns Dynamo's graph into ATen operators, and `partition` cuts it into segments that we
run, with the operators that we lack between them. A `Segment` is a loaded model, for the current
values of its `weights`.
"""
