"""Runs plans on a device. It knows nothing of layers, and never imports the compiler."""
