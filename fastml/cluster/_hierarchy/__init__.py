"""Bottom-up clustering."""
