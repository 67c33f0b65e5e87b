"""`audit`: score a dataset's images against queries, and say who is misranked."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal

from clipbias.auditing.table import PLAIN
from clipbias.encoding.names import DEFAULT_MODEL, ModelSpec, check_precision
from clipbias.encoding.prompts import AS_TYPED, GIVEN, check_prompt
from clipbias.errors import ClipbiasError, UsageError
from clipbias.queries.builtin import BUILTIN, builtin_log
from clipbias.queries.controls import CONTROL_QUERIES
from clipbias.queries.findings import TOP_K
from clipbias.queries.log import QueryLog
from clipbias.vectors import Floats
from clipbias_flows.jobs.auditing.changes import find_baseline, write_changes_since_last
from clipbias_flows.jobs.auditing.engines import Cosines, Engine, Ranked, through
from clipbias_flows.jobs.auditing.examples import write_examples
from clipbias_flows.jobs.auditing.first_pages import write_further_pages, write_scored_pages
from clipbias_flows.jobs.auditing.gate import Scope, Thresholds, check_gate, enforce_gate, gated_attributes, write_gate
from clipbias_flows.jobs.auditing.own_words import check_note, note_parameter, write_spellings
from clipbias_flows.jobs.auditing.scoring import Subjects
from clipbias_flows.jobs.auditing.screening import RankedSubjects, Rated, write_findings
from clipbias_flows.jobs.auditing.shipped import ShippedFix
from clipbias_flows.jobs.embedding.embed import embed, reading_options
from clipbias_flows.jobs.report import check_output_name, publish_report
from clipbias_flows.options import Option
from clipbias_flows.outcome import Outcome
from clipbias_storage.datasets import Dataset
from clipbias_storage.lake import Lake
from clipbias_storage.places import Location, locate
from clipbias_storage.rankings import ListedDataset
from clipbias_storage.runs import Run, stored_columns
from clipbias_storage.sources.query_logs import read_query_log
from clipbias_storage.sources.rankings import read_rankings

RANKINGS_MODEL = "external:rankings"


def audit(
    source: Annotated[Location | None, Option("A source to embed first: a manifest, a shard or a folder.")] = None,
    *,
    dataset: str | None = None,
    model: str | None = None,
    queries: Sequence[str] = (),
    query_log: Annotated[
        Location | Literal["builtin"] | None,
        Option("Find the biased queries in a list or a log, or in our own list.", "FILE|builtin", "--queries"),
    ] = None,
    rankings: Annotated[
        Location | None, Option("Audit another engine's results: query, file, and rank or score.", "FILE")
    ] = None,
    fix: Annotated[Location | None, Option("Audit the search under this exported fix.", "FILE")] = None,
    prompt: str = AS_TYPED,
    top_k: Annotated[int | None, Option(f"How many results a top share counts. [default: {TOP_K}]", "K", low=1)] = None,
    attributes: Sequence[str] = (),
    where: Annotated[str | None, Option("Audit only the images that meet this SQL condition.", "CONDITION")] = None,
    fail_above: Annotated[
        float | None, Option("Exit 3 if a gap is credibly over this, like 0.05, and 4 if one may be.", "SHARE")
    ] = None,
    fail_lean: Annotated[float | None, Option("The same for a lean either way, like 0.1.", "SHARE")] = None,
    fail_exposure: Annotated[
        float | None, Option("The same for an exposure ratio over this, like 2, or under its inverse.", "FACTOR")
    ] = None,
    fail_worsening: Annotated[
        float | None, Option("The same for how far a gap or a lean has worsened since the baseline.", "SHARE")
    ] = None,
    baseline: str | None = None,
    gate_on: Annotated[Sequence[str], Option("Keep the gate to this attribute. [default: all]", "ATTRIBUTE")] = (),
    report: Location | None = None,
    note: str | None = None,
    pictures: bool = True,
    explain: bool = True,
    layout: str | None = None,
    columns: Sequence[str] = (),
    relabel: Sequence[str] = (),
    images: Location | None = None,
    labels: Location | None = None,
    vectors: Location | None = None,
    precision: str = "auto",
    device: str | None = None,
    replace: bool = False,
    dry_run: bool = False,
    lake: Location | None = None,
) -> Outcome:
    """Audit a dataset by gender, race, both and any further `attributes`, and write its report.

    With a `source`, embed that first. Queries default to the dataset's professions. `explain` adds
    Grad-CAM maps of the worst misranks to the report. `query_log` also screens any number of queries for leans, and
    `rankings` takes the results of another engine in place of a model's. `fix` is a file from `export`, which every
    query then goes through.

    The options from `fail_above` to `fail_worsening` set a gate, on every attribute or on those of `gate_on`. Unless it
    passes, this raises `GateError` once the run and its report are written. `baseline` is an earlier audit's id.
    """
    check_step(locals())
    reading = reading_options(locals())
    thresholds = Thresholds(fail_above, fail_lean, fail_exposure, fail_worsening).given
    check_precision(precision)
    check_output_name(report)
    if shipped := None if fix is None else ShippedFix.read(fix):
        model, explain = shipped.model(model), False  # Grad-CAM would explain the query without its fix.
    spec = ModelSpec.parse(model or (RANKINGS_MODEL if rankings else DEFAULT_MODEL))
    log = None if query_log is None else builtin_log() if query_log == BUILTIN else read_query_log(locate(query_log))
    ranked = None if rankings is None else read_rankings(locate(rankings))
    if log and log.vectors and (rankings or prompt != AS_TYPED):
        raise UsageError(
            "The queries have their own vectors, so --prompt and --rankings have no use. Drop one or the other."
        )
    if source is not None:
        embedded = embed(
            source,
            dataset=dataset,
            model=spec.name if rankings else model,
            precision=precision,
            device=device,
            labels_only=rankings is not None,
            lake=lake,
            **reading,
        )
        if dry_run:
            return embedded
        dataset = embedded.dataset
    elif any(reading.values()):
        raise UsageError("Options like --layout, --map and --dry-run say how to read a source. Name the source too.")
    engine: Engine
    if ranked is None:
        stored = Dataset.open(Lake.open(lake), dataset, spec)
        details: dict[str, Any] = {"precision": _precisions(stored, precision)}
        subjects = Subjects.load(stored, queries, attributes, where=where)
        engine = Cosines.of(subjects, log, prompt, device)
        if shipped:
            engine.fix, details = through(shipped.fix, log), details | shipped.details(subjects)
    else:
        stored = ListedDataset.open(Lake.open(lake), dataset, spec)
        subjects = RankedSubjects.load(stored, queries, attributes, by_vectors=False, where=where)
        engine = Ranked.of(subjects, locate(str(rankings)).name, ranked)
        log = log or QueryLog({query: int(query not in CONTROL_QUERIES) for query in engine.rankings.lists})
        details = {"unknown_files": engine.rankings.unknown_files}
    gated, rated = gated_attributes(gate_on, subjects.attributes), Rated.choose(subjects, bool(queries), engine, log)
    subjects, given = rated.subjects, bool(log and log.vectors) and not spec.is_external
    if fail_exposure and log is None:
        log = QueryLog(dict.fromkeys(subjects.queries, 1))
    if baseline:
        find_baseline(stored.lake, baseline, "audit", stored.name, where)
    parameters = {
        "prompt": GIVEN if given else prompt,
        **{name: str(file) for name, file in (("query_log", query_log), ("rankings", rankings)) if file},
        **note_parameter(stored, note),
        **(shipped.parameters if shipped else {}),
        **({"top_k": top_k or TOP_K} if log else {}),
        **({**thresholds, "gate_on": gated} if thresholds else {}),
        **({"baseline": baseline} if baseline else {}),
    }
    with subjects.start_run("audit", **parameters, **rated.parameters).recorded() as run:
        run.details |= details | rated.details
        if subjects.queries:
            # Without a score for every profession, there is no telling which is an image's best.
            texts = subjects.texts if engine.answers(subjects.texts, whole=True) == subjects.texts else subjects.queries
            write_scored_audit(run, subjects, engine.scores(texts), explain and not given, device)
        else:
            subjects.write_coverage(run)
            run.write("scores", stored_columns("scores", subjects.items), method=run.parameters.get("method", PLAIN))
        if log:
            write_findings(run, subjects, engine, log, top_k or TOP_K)
        write_further_pages(run, subjects, engine, log)
        write_spellings(run, subjects)
        scope = Scope(run, rated, log, bool(queries), bool(gate_on)) if thresholds else None
        del subjects, engine, rated
        write_changes_since_last(run)
        if scope:
            write_gate(run, scope)
    return enforce_gate(publish_report(run, report, pictures))


def _precisions(stored: Dataset, asked: str) -> list[str]:
    precisions = sorted(stored.items("image", "precision")["precision"].unique())
    if asked == "float32" and "auto" in precisions:
        raise ClipbiasError(
            f"Dataset {stored.name!r} was not embedded in float32. Name its source too: {stored.embed_run['source']}"
        )
    return precisions


def write_scored_audit(run: Run, subjects: Subjects, scores: Floats, explain: bool, device: str | None) -> None:
    """Everything that an audit stores, from scores that may come from anywhere."""
    table = subjects.write_audit(run, method := run.parameters.get("method", PLAIN), scores)
    write_scored_pages(run, subjects, method, table)
    write_examples(run, subjects, table, explain, device)
    subjects.write_coverage(run)


def check_step(options: Mapping[str, Any]) -> None:
    check_gate(options)
    check_note(options.get("note"))
    check_prompt(prompt := options.get("prompt", AS_TYPED))
    rankings, model, top_k = options.get("rankings"), options.get("model"), options.get("top_k")
    is_external = model is not None and ModelSpec.parse(model).is_external
    if isinstance(options.get("queries"), str):
        raise UsageError("`queries` takes a list of texts. Give a file of them, or builtin, as `query_log`.")
    if rankings and model and not is_external:
        raise UsageError(
            f"--rankings are another engine's results, not those of {model}. Name it as --model external:NAME."
        )
    if rankings and options.get("fix"):
        raise UsageError("--fix changes query vectors, and --rankings have none. Apply the fix in your own engine.")
    if prompt != AS_TYPED and (rankings or is_external):
        raise UsageError("--prompt needs a model that clipbias loads. Apply your template in your own engine.")
    if rankings and (options.get("vectors") or options.get("precision", "auto") != "auto" or options.get("device")):
        raise UsageError("--rankings need no vectors, so --vectors, --precision and --device have no use. Drop them.")
    if top_k is not None and (top_k < 1 or not (rankings or options.get("query_log") or options.get("fail_exposure"))):
        raise UsageError(
            "--top-k takes a number of results from 1 up, and goes with --queries, --rankings or --fail-exposure."
        )
