"""CLIP models, image decoding and prompt templates."""
