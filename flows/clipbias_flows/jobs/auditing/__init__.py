"""Audits, their gates, and what changed between two runs."""
