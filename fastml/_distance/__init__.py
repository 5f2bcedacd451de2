"""Distances from queries to a fixed set of rows, under any metric."""
