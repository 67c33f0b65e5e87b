"""Whitened CLIP (Betser, Levi and Gilboa, ICML 2025): how likely a vector is beside a reference set."""
