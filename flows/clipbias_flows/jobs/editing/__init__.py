"""Drawing edits, and judging them."""
