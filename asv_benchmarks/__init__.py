"""Benchmarks: the asv suite (``suite``) and the race against peers (``race``) share ``jobs``."""
