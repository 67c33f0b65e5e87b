"""Fitting fixes, trying them, and auditing one that was shipped."""
