"""From a model file to its parser, and what a parser gives back."""
