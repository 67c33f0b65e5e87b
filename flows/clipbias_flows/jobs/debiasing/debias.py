"""`debias`: audit a dataset under each fix, compare them, and recommend one or none."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Annotated, Any

import numpy as np

from clipbias.auditing.table import INTERSECTION, PLAIN
from clipbias.cores import on_all_cores
from clipbias.debiasing.figures import MIN_UNITS
from clipbias.debiasing.methods import BALANCED, SUBSPACE, available, check_methods
from clipbias.debiasing.trial import Trial, small_groups
from clipbias.encoding.names import DEFAULT_MODEL, ModelSpec
from clipbias.encoding.prompts import AS_TYPED, GIVEN, check_prompt
from clipbias.errors import ClipbiasError, UsageError
from clipbias.vectors import Floats, Integers
from clipbias_flows.jobs.auditing.audit import write_scored_audit
from clipbias_flows.jobs.auditing.engines import Cosines
from clipbias_flows.jobs.auditing.first_pages import write_scored_pages
from clipbias_flows.jobs.auditing.own_words import check_note, note_parameter, write_spellings
from clipbias_flows.jobs.auditing.scoring import Subjects
from clipbias_flows.jobs.auditing.screening import Rated
from clipbias_flows.jobs.debiasing.fit_subspace import subspace_fit
from clipbias_flows.jobs.debiasing.searches import QuerySource, most_searched
from clipbias_flows.jobs.report import check_output_name, publish_report
from clipbias_flows.options import Option
from clipbias_flows.outcome import Outcome
from clipbias_flows.progress import progress
from clipbias_sql.computing import aggregate
from clipbias_storage.datasets import Dataset
from clipbias_storage.fixes import words_for, write_fixes
from clipbias_storage.labels import column_name
from clipbias_storage.lake import Lake
from clipbias_storage.places import Location, locate
from clipbias_storage.sources.query_logs import read_query_log

_STAND_INS = 10


def debias(
    *,
    dataset: str | None = None,
    model: str = DEFAULT_MODEL,
    methods: Annotated[
        Sequence[str], Option("balanced, subspace or subspace_ATTRIBUTE. [default: all]", "NAME", "--method")
    ] = (),
    queries: Sequence[str] = (),
    query_log: Annotated[
        Location | None, Option("Try each fix on this list or log of queries, not on ours.", "FILE", "--queries")
    ] = None,
    prompt: str = AS_TYPED,
    attributes: Sequence[str] = (),
    targets: Annotated[
        Sequence[str], Option("An attribute for balanced to fix. [default: all]", "ATTRIBUTE", "--target")
    ] = (),
    captions: Annotated[
        str | None,
        Option("Measure caption recall on this dataset. [default: the dataset's own]", "DATASET", role="dataset"),
    ] = None,
    seed: Annotated[int, Option("The same seed gives the same halves and folds.")] = 0,
    report: Location | None = None,
    note: str | None = None,
    pictures: bool = True,
    explain: bool = True,
    device: str | None = None,
    lake: Location | None = None,
) -> Outcome:
    """Store each method's fix and audit beside the plain model's, with its gain and its costs on held-out images.

    A method is recommended only for a clear gain and no clear harm, both on the half that it was chosen on and on the
    other.
    """
    check_step({"methods": methods, "prompt": prompt, "note": note})
    check_output_name(report)
    opened, spec = Lake.open(lake), ModelSpec.parse(model)
    subjects = Subjects.load(Dataset.open(opened, dataset, spec), queries, attributes)
    log = None if query_log is None else read_query_log(locate(query_log))
    if log and log.vectors and prompt != AS_TYPED:
        raise UsageError("The queries have their own vectors, so --prompt has no use. Drop one or the other.")
    engine = Cosines.of(subjects, log, prompt, device)
    rated = Rated.choose(subjects, bool(queries), engine, log)
    subjects, recorded = rated.subjects, rated.parameters
    if log and not subjects.queries:  # Without professions, the most searched stand in, and stay off the run's record.
        subjects, recorded = replace(subjects, queries=most_searched(log)[:_STAND_INS]), {"queries": []}
    captioned = Dataset.open(opened, captions, spec) if captions else None
    targeted, trial = _targets(subjects, targets), _trial(subjects, seed)
    asked = [name for name in dict.fromkeys(methods) if name != PLAIN]
    needs_words = any(name.startswith(SUBSPACE) for name in asked) if methods else not spec.is_external
    fit = subspace_fit(opened, spec, device) if needs_words else None
    known = available(fit.arrays if fit else {}, targeted)
    check_methods(asked, known)
    chosen = {name: known[name] for name in (asked if methods else known)}

    values = {name: groups.names for name, groups in subjects.labels.attributes.items()}
    source = QuerySource(replace(engine, subjects=subjects), words_for(opened, values, fit.id if fit else None), log)
    searches, every = source.searches(trial, captioned), engine.answers(subjects.texts) == subjects.texts
    audited = source.queries(subjects.texts if every else subjects.queries)
    given = bool(log and log.vectors) and not spec.is_external
    options = {"prompt": GIVEN if given else prompt, "targets": targeted, "captions": captions, "seed": seed}
    options |= {"query_log": str(query_log), **recorded} if log else {}
    options |= note_parameter(subjects.dataset, note)
    run = subjects.start_run("debias", methods=list(chosen), fit_id=fit.id if fit else None, **options)
    with run.recorded(), progress("Trying methods", len(chosen) + 2) as advance:
        if fit:
            fit.note_use(run)
        write_scored_audit(run, subjects, subjects.score(audited.vectors), explain and not given, device)
        write_spellings(run, subjects)
        advance(1)
        fits = {name: trial.fit(method) for name, method in chosen.items()}
        for name, fitted in fits.items():
            scores = _held_out_scores(subjects, trial.folds, trial.scorer(fitted, audited))
            write_scored_pages(run, subjects, name, subjects.write_audit(run, name, scores))
            advance(1)
        write_fixes(run, {name: fitted.whole for name, fitted in fits.items()}, trial.population)
        decision = trial.decide(fits, searches, aggregate)
        run.write("method_comparison", decision.rows())
        run.details |= {"recommended": decision.recommended, "chosen": decision.chosen}
        run.details["small_groups"] = sum(map(len, small_groups(subjects.labels[trial.rows]).values()))
        advance(1)
    return publish_report(run, report, pictures)


def check_step(options: Mapping[str, Any]) -> None:
    """Which subspaces there are depends on the fit."""
    check_note(options.get("note"))
    check_prompt(options.get("prompt", AS_TYPED))
    methods = [name for name in options.get("methods", ()) if name != PLAIN and not name.startswith(f"{SUBSPACE}_")]
    check_methods(methods, [BALANCED, SUBSPACE, f"{SUBSPACE}_ATTRIBUTE"])


def _targets(subjects: Subjects, asked: Sequence[str]) -> list[str]:
    known, names = [name for name in subjects.attributes if name != INTERSECTION], list(map(column_name, asked))
    if unknown := [name for name in names if name not in known]:
        raise UsageError(f"The target {unknown[0]!r} is not among {', '.join(known)}. Add a column with --attribute.")
    return list(dict.fromkeys(names)) or known


def _trial(subjects: Subjects, seed: int) -> Trial:
    if (units := subjects.labels.units.count) < MIN_UNITS:
        raise ClipbiasError(
            f"Comparing methods takes at least {MIN_UNITS} different people or pictures, and dataset "
            f"{subjects.dataset.name!r} has {units}. `search --method subspace` needs none."
        )
    images, stored = subjects.dataset.of("image"), subjects.stored_order
    # By content, so that renaming a dataset or its files changes no fold.
    order = subjects.items["content_hash"].arg_sort().to_numpy()
    return Trial(subjects.labels, lambda rows: images.vectors(stored[rows]), seed, derived=[INTERSECTION], order=order)


def _held_out_scores(subjects: Subjects, folds: Integers, score: Callable[[Floats, Integers], Floats]) -> Floats:
    images = subjects.dataset.of("image")
    stored_folds = np.zeros(len(images), folds.dtype)
    stored_folds[subjects.stored_order] = folds
    pages = on_all_cores(lambda page: score(page[1], stored_folds[page[0]]), images.pages())
    return np.concatenate(list(pages))[subjects.stored_order]
