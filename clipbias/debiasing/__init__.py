"""Bias subspaces, the fixes that change a query, and how those compare."""
