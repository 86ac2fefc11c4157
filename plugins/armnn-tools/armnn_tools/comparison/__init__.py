"""What `armnn compare` does with the subgraphs of a backend."""
