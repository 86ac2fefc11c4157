"""Reads the files of `torch.export.save`, without torch."""
