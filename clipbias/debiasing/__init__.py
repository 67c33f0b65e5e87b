"""Bias subspaces, the mitigations that remove them, and how those compare."""
