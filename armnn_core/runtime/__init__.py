"""Runs executables. Nothing here imports the compiler, a parser or the layer types.

A call goes from `model.py` through `session.py` and `interpreter.py` to a backend's workload.
"""
