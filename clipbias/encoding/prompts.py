"""How a query becomes a vector: as typed, in a template, or as the mean over the paper's 79 templates."""

from collections.abc import Callable, Sequence

import numpy as np

from clipbias.encoding.open_clip_parts import open_clip_module
from clipbias.errors import UsageError
from clipbias.vectors import Floats, unit

AS_TYPED = "{}"
IMAGENET = "imagenet"
GIVEN = "given"
"""What a run records in place of a prompt where the user gave a loadable model's query vectors."""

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


def check_prompt(prompt: str) -> None:
    if prompt != IMAGENET and AS_TYPED not in prompt:
        raise UsageError(
            f"The prompt {prompt!r} has no place for the query. "
            "Use '{}' for queries as typed, a template such as 'a photo of {}', or imagenet."
        )


def prompt_in_words(prompt: str | None) -> str:
    """Completes "Queries were encoded ...". A run that records no prompt used the paper's."""
    if prompt in (None, IMAGENET):
        return "as the mean over the paper's 79 ImageNet templates"
    return {AS_TYPED: "as typed", GIVEN: "by you, and given as vectors"}.get(str(prompt), f"in the template {prompt!r}")


def templates_of(prompt: str) -> list[str]:
    if prompt != IMAGENET:
        return [prompt]
    templates = open_clip_module("zero_shot_metadata").OPENAI_IMAGENET_TEMPLATES
    return [text for template in templates if (text := template(AS_TYPED)) != "a photo of many {}."]


def query_vectors(queries: Sequence[str], encode: Callable[[list[str]], Floats], prompt: str = IMAGENET) -> Floats:
    """Unit vectors (queries, d): the mean direction of each query over the prompt's templates."""
    templates = templates_of(prompt)
    vectors = encode([template.replace(AS_TYPED, query) for query in queries for template in templates])
    return unit(unit(vectors).reshape(len(queries), len(templates), -1).mean(1)).astype(np.float32)
