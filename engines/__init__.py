"""Coding agents behind one contract. Nothing here imports from `dispatcher`."""
