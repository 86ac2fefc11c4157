"""The compiled cache: a model's programs, kept in a folder for later processes."""
