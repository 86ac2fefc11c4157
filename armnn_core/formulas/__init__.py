"""Functions of sizes that an executable calls when sizes change. They import only NumPy."""
