"""The statistics, losses and optimisers that several families use."""
