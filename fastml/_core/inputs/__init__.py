"""From the data that users hold to the arrays that kernels read."""
