"""Differentiation of code that is written with NumPy's operations."""
