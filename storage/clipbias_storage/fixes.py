"""Fixes as the lake keeps them, for `search`, SQL and `export`."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

from clipbias.auditing.table import PLAIN
from clipbias.debiasing.fix import TOGETHER, Fix
from clipbias.debiasing.methods import BALANCED, SUBSPACE, check_methods, subspace_methods, subspace_targets
from clipbias.debiasing.mitigation import Mitigation, Removals
from clipbias.debiasing.shift import Population
from clipbias.debiasing.subspace import Subspace
from clipbias.debiasing.words import DEFAULT_WORDS
from clipbias.encoding.names import ModelSpec
from clipbias.encoding.prompts import IMAGENET
from clipbias.errors import ClipbiasError
from clipbias.queries.naming import naming_words
from clipbias.vectors import Floats
from clipbias_storage.fits import newest_fit, read_arrays, refuse_if_deleted, write_arrays
from clipbias_storage.labels import query_text
from clipbias_storage.lake import Lake
from clipbias_storage.queries import query_vectors
from clipbias_storage.runs import Run, finished_runs

RECOMMENDED = "recommended"
_FITTED_ON = "fitted_on"
_last_read: dict[tuple[str, str], Fix] = {}
"""A run never changes, and reading its fix takes longer than a search does."""


def write_fixes(run: Run, fixes: Mapping[str, Removals], fitted_on: Population) -> None:
    arrays = {_FITTED_ON: fitted_on.as_array()}
    for method, removals in fixes.items():
        for attribute, removal in removals.items():
            arrays |= {f"{method}/left/{attribute}": removal.left, f"{method}/right/{attribute}": removal.right}
    write_arrays(run, arrays)


def find_fix(lake: Lake, model: ModelSpec, method: str, device: str | None = None, **equal: str) -> Fix:
    """From the newest `debias` run that tried the method. One made from words alone needs no run."""
    for record in finished_runs(lake, job="debias", encoder=model.key, **equal):
        run = record | {part: json.loads(record[part]) for part in ("parameters", "details")}
        name = run["details"]["recommended"] if method == RECOMMENDED else method
        if name is None:
            raise ClipbiasError(
                f"Run {run['run_id']} recommended no method, and its report says why. "
                "To use one all the same, name it with --method."
            )
        if name in run["parameters"]["methods"]:
            refuse_if_deleted(lake, record)
            if (key := (run["run_id"], name)) not in _last_read:
                _last_read.clear()
            return _last_read.get(key) or _last_read.setdefault(key, _stored_fix(lake, run, name))
    if method not in (RECOMMENDED, BALANCED) and "run_id" not in equal:
        return _fix_from_words(lake, model, method, device)
    where = "".join(f" and the {column.removesuffix('_id')} {value!r}" for column, value in equal.items())
    raise ClipbiasError(
        f"No run of `clipbias debias` has the method {method!r} for {model.name}{where}. Run that first."
    )


def search_vector(
    lake: Lake, model: ModelSpec, text: str, prompt: str, method: str, dataset: str | None, device: str | None = None
) -> Floats:
    """The unit vector to search with, under a fix that was made on `dataset` if one is given."""
    texts = [query_text(text)]
    fix = None if method == PLAIN else find_fix(lake, model, method, device, **{"dataset": dataset} if dataset else {})
    vectors = query_vectors(lake, model, texts, device, prompt=prompt)
    return (fix.apply(texts, vectors) if fix else vectors)[0]


def words_for(lake: Lake, values: Mapping[str, Iterable[str]], fit_id: str | None) -> dict[str, list[str]]:
    """The words that name each attribute, from its label values and any words that the subspace fit was given."""
    fits = finished_runs(lake, run_id=fit_id) if fit_id else []
    given = json.loads(fits[0]["details"]).get("words", {}) if fits else {}
    attributes = dict.fromkeys([*DEFAULT_WORDS, *values, *given])
    return naming_words({name: [*values.get(name, ()), *given.get(name, ())] for name in attributes})


def _stored_fix(lake: Lake, run: dict[str, Any], method: str) -> Fix:
    arrays, parameters = read_arrays(lake, run["run_id"]), run["parameters"]
    groups = lake.read("coverage", ["attribute", "value"], run_id=run["run_id"]).drop_nulls()
    values = {name: groups.filter(attribute=name)["value"].to_list() for name in parameters["attributes"]}
    about = {
        "method": method,
        "prompt": parameters.get("prompt", IMAGENET),
        "fitted_at": str(run["finished_at"].date()),
    }
    about |= {name: run[name] for name in ("model", "encoder", "dataset", "run_id")}
    about |= {name: str(run["details"][name]) for name in ("images", "units") if name in run["details"]}
    about["recommended"] = json.dumps(method == run["details"]["recommended"])
    fitted_on = Population.from_array(arrays[_FITTED_ON]) if _FITTED_ON in arrays else None
    if "applies_to" in run["details"]:
        removal, attributes = _single_map(lake, run, method, arrays)
        words = words_for(lake, dict.fromkeys(attributes, ()) | values, None)
        together = TOGETHER.join(attributes)
        return Fix({together: removal}, {together: sorted({w for name in attributes for w in words[name]})}, about)
    prefix = f"{method}/left/"
    attributes = [name.removeprefix(prefix) for name in arrays if name.startswith(prefix)]
    if not attributes:
        raise ClipbiasError(f"In run {run['run_id']}, {method} found no difference between groups to remove.")
    removals = {name: Mitigation(arrays[prefix + name], arrays[f"{method}/right/{name}"]) for name in attributes}
    words = words_for(lake, dict.fromkeys(attributes, ()) | values, parameters["fit_id"])
    return Fix(removals, {name: words[name] for name in attributes}, about, fitted_on)


def _single_map(
    lake: Lake, run: dict[str, Any], method: str, arrays: Mapping[str, Floats]
) -> tuple[Mitigation, list[str]]:
    """Version 0.1 stored one map for all attributes, so a query that names any of them is left wholly alone."""
    left, right = arrays[f"{method}.left"], arrays[f"{method}.right"]
    on_images = run["details"]["applies_to"][method] == "image"
    if method.startswith(SUBSPACE):
        attributes = subspace_targets(read_arrays(lake, run["parameters"]["fit_id"]))[method]
    else:
        attributes = list(dict.fromkeys([*DEFAULT_WORDS, *run["parameters"]["attributes"]]))
    return Mitigation(right.T, left.T) if on_images else Mitigation(left, right), attributes


def _fix_from_words(lake: Lake, model: ModelSpec, method: str, device: str | None) -> Fix:
    fit = newest_fit(lake, SUBSPACE, model)
    check_methods([method], [*subspace_targets(fit.arrays if fit else DEFAULT_WORDS), BALANCED, RECOMMENDED])
    if fit:
        bases = fit.arrays
    else:
        bases = {
            name: Subspace.fit(sets, query_vectors(lake, model, sets.words, device, prompt=IMAGENET)).basis
            for name, sets in DEFAULT_WORDS.items()
        }
    removals = subspace_methods(bases)[method]
    words = words_for(lake, dict.fromkeys(removals, ()), fit.id if fit else None)
    about = {"method": method, "model": model.name, "encoder": model.key}
    return Fix(removals, {name: words[name] for name in removals}, about)
