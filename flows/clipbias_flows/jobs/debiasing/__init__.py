"""Fitting fixes and trying them."""
