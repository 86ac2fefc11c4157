"""The rules for all layers but products."""
