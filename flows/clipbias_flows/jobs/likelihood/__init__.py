"""The jobs of Whitened CLIP."""
