"""What a comparison of methods measures, and the least data that it takes. Light enough for any module to import."""

MIN_UNITS = 40
_COSTS = ("misrank_rate", "named_precision", "all_named_precision", "caption_recall")
CHANGED = ("lean", "unseen_lean", "gap", "max_skew", *_COSTS)
"""The figures that are stored with their change from the plain model."""
FIGURES = (*CHANGED, "page_change")
CHANCES = ("chance_lean", "chance_unseen_lean", "chance_max_skew")
