"""From a network to a program: placement, partition and compilation."""
