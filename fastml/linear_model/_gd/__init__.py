"""Gradient descent on all rows, or on batches of them."""
