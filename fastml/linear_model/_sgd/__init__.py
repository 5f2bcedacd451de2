"""Stochastic gradient descent, a row at a time."""
