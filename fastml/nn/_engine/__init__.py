"""The compiled engine: weights as the kernels read them, and layers assembled into a network."""
