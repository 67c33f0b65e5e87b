"""Fitting mitigations, trying them, and finding them again."""
