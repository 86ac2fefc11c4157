"""The `armnn` command, and the conformance kit for backends in `armnn_tools.conformance`."""
