"""Operators that several formats have, as layers. Images are channels-first here."""
