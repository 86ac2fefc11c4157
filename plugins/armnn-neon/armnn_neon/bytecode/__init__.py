"""Translates branches, loops and open sizes into bytecode, for Python and for exported libraries.

The translation is traced, as a kernel is: it runs once, and its arithmetic on `Number`s leaves
instructions behind. `blocks.py` is the entry, and a `Machine` has all that differs between the two
users. `kernels/opcodes.py` defines the instructions.
"""
