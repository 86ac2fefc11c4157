"""From a model file or a network to an executable, which `armnn_core.runtime` runs."""
