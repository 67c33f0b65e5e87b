"""Removing people and all that derives from them, down to the bytes on disk, and keeping them out."""
