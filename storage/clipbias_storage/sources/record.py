"""What every reader yields."""

from dataclasses import dataclass, field

from clipbias.vectors import Floats

LISTED = "\x1f"
"""Joins the entries of a cell that is a list."""


@dataclass(slots=True)
class Record:
    """An image, a caption, or an image with one of its captions."""

    path: str | None = None
    """Where the image is within its source, with forward slashes."""
    uri: str | None = None
    """Where to read the image. Without it, `path` only says which captions belong together."""
    caption: str | None = None
    columns: dict[str, str] = field(default_factory=dict)
    """Labels and any other values, as the source spells them."""
    problem: str | None = None
    """Why the image is a reject before it is even read."""
    vector: Floats | None = None
    """The image's vector, or without an image the caption's, where the source has it already."""
    named: bool = True
    """False where the source gives the image no file name, so that `path` ends in no more than its row number."""
