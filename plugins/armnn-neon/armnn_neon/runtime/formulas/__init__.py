"""Functions of a call's sizes: those that lowering gives to `sizes.computed` and `Plan.table`.

A schedule with open sizes calls them whenever the sizes change, and names them when it is saved.
So they are part of the runtime, and their arguments are numbers, dtypes and tuples of those.
"""
