"""The asv suite. Inputs are always generated, so results are comparable and need no download."""
