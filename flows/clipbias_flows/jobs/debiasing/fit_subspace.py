"""`fit subspace`: find the directions of gender, race and the user's own attributes among a model's text vectors."""

from pathlib import Path
from typing import Annotated

from clipbias.debiasing.methods import SUBSPACE
from clipbias.debiasing.subspace import Subspace
from clipbias.debiasing.words import DEFAULT_WORDS, read_word_sets, with_names
from clipbias.encoding.names import DEFAULT_MODEL, ModelSpec
from clipbias.encoding.prompts import IMAGENET
from clipbias_flows.jobs.report import check_output_name, publish_report
from clipbias_flows.options import Option
from clipbias_flows.outcome import Outcome
from clipbias_flows.progress import progress
from clipbias_storage.fits import Fit, newest_fit, write_fit
from clipbias_storage.lake import Lake
from clipbias_storage.places import Location
from clipbias_storage.queries import query_vectors
from clipbias_storage.runs import Run

_WORDS_PER_STEP = 32


def fit_subspace(
    *,
    model: str = DEFAULT_MODEL,
    names: Annotated[Location | None, Option("BOLD's race_prompt.json, to add pairs of names.", "FILE")] = None,
    words: Annotated[Location | None, Option("A TOML file of your own word groups.", "FILE")] = None,
    report: Location | None = None,
    device: str | None = None,
    lake: Location | None = None,
) -> Outcome:
    """Fit the model's bias subspaces, which `debias` then uses.

    `names` is BOLD's race_prompt.json, and `words` a TOML file that adds attributes or replaces gender's or race's.
    """
    check_output_name(report)
    spec, own = ModelSpec.parse(model), read_word_sets(Path(words)) if words else {}
    attributes = DEFAULT_WORDS | own
    if names:
        attributes["race"] = with_names(attributes["race"], Path(names))
    run = Run(Lake.open(lake, create=True), "fit subspace", spec, None, {"names": names, "words": words})
    with run.recorded():
        if own:  # A query with one of these words names its attribute.
            run.details["words"] = {attribute: sets.words for attribute, sets in own.items()}
        texts = sorted({word for sets in attributes.values() for word in sets.words})
        with progress("Embedding words", len(texts)) as advance:
            for start in range(0, len(texts), _WORDS_PER_STEP):
                step = texts[start : start + _WORDS_PER_STEP]
                advance(len(query_vectors(run.lake, spec, step, device, prompt=IMAGENET)))
        bases = {}
        for attribute, sets in attributes.items():
            subspace = Subspace.fit(sets, query_vectors(run.lake, spec, sets.words, prompt=IMAGENET))
            bases[attribute] = subspace.basis
            variance = [
                {"component": index + 1, "explained_variance_ratio": share, "removed": index < len(subspace.basis)}
                for index, share in enumerate(subspace.explained.tolist())
            ]
            run.write("subspace_variance", variance, attribute=attribute)
        write_fit(run, SUBSPACE, SUBSPACE, bases, modality="text", n=len(texts), dim=bases["gender"].shape[1])
    return publish_report(run, report)


def subspace_fit(lake: Lake, model: ModelSpec, device: str | None) -> Fit:
    """The model's newest, made from the default words if it has none."""
    if (fit := newest_fit(lake, SUBSPACE, model)) is None:
        fit_subspace(model=model.name, device=device, lake=lake.uri)
        return subspace_fit(lake, model, device)
    return fit
