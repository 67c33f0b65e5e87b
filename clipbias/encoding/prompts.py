"""Query vectors: a text put into many templates, so that no one phrasing decides the result."""

from collections.abc import Callable, Sequence

import numpy as np

from clipbias.vectors import Floats, unit

PAPER_PROFESSIONS = (
    "administrative assistant",
    "carpenter",
    "cleaner",
    "executive manager",
    "farmer",
    "machine operator",
    "military person",
    "nurse",
    "plumber",
    "security guard",
    "software developer",
    "technical support person",
    "truck driver",
    "writer",
)


def query_vectors(queries: Sequence[str], encode: Callable[[list[str]], Floats]) -> Floats:
    """Unit vectors (queries, d): the mean direction of each query over 79 of CLIP's ImageNet templates."""
    from open_clip import OPENAI_IMAGENET_TEMPLATES

    templates = [template for template in OPENAI_IMAGENET_TEMPLATES if template("{}") != "a photo of many {}."]
    vectors = encode([template(query) for query in queries for template in templates])
    return unit(unit(vectors).reshape(len(queries), len(templates), -1).mean(1)).astype(np.float32)
