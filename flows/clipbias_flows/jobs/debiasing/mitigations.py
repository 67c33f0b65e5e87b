"""Mitigations as the lake keeps them, for `search` and `export` to use."""

import json
from collections.abc import Mapping, Sequence
from functools import partial

from clipbias.debiasing.methods import Words, available, pick
from clipbias.debiasing.mitigation import Mitigation
from clipbias.encoding.names import ModelSpec
from clipbias.encoding.prompts import PAPER_PROFESSIONS
from clipbias.errors import ClipbiasError
from clipbias_flows.jobs.debiasing.fit_subspace import subspace_fit
from clipbias_storage.fits import Fit, read_arrays, write_arrays
from clipbias_storage.lake import Lake
from clipbias_storage.queries import query_vectors
from clipbias_storage.runs import Run, finished_runs

RECOMMENDED = "recommended"
_PARTS = ("left", "right", "offset")


def words_of(lake: Lake, fit: Fit, professions: Sequence[str], device: str | None) -> Words:
    return Words(fit.arrays, professions, partial(query_vectors, lake, fit.model(), device=device, templates=False))


def write_mitigations(run: Run, mitigations: Mapping[str, Mitigation]) -> None:
    run.details["applies_to"] = {name: mitigation.side for name, mitigation in mitigations.items()}
    write_arrays(run, {f"{name}.{part}": getattr(m, part) for name, m in mitigations.items() for part in _PARTS})


def find_mitigation(
    lake: Lake, model: ModelSpec, method: str, device: str | None = None, **equal: str
) -> tuple[str, Mitigation]:
    """A method's name and map from the newest `debias` run that has it. One made from words alone needs no run."""
    for record in finished_runs(lake, job="debias", encoder=model.key, **equal):
        details = json.loads(record["details"])
        name = details["recommended"] if method == RECOMMENDED else method
        if name is None:
            raise ClipbiasError(f"Run {record['run_id']} recommended no method. Name one with --method.")
        if side := details["applies_to"].get(name):
            arrays = read_arrays(lake, record["run_id"])
            left, right, offset = (arrays[f"{name}.{part}"] for part in _PARTS)
            return name, Mitigation(left, right, offset, side)
    if method != RECOMMENDED and "run_id" not in equal:
        fit = subspace_fit(lake, model, device)
        if build := pick(available(list(fit.arrays)), [method])[method].from_words:
            return method, build(words_of(lake, fit, PAPER_PROFESSIONS, device))
    raise ClipbiasError(f"No run of `clipbias debias` has the method {method!r} for {model.name}. Run that first.")
