"""`audit`: score a dataset's images against queries, and say who is misranked."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any

from clipbias.auditing.table import PLAIN
from clipbias.encoding.names import DEFAULT_MODEL, ModelSpec, check_precision
from clipbias.errors import ClipbiasError, UsageError
from clipbias.vectors import Floats
from clipbias_flows.jobs.auditing.changes import write_changes_since_last
from clipbias_flows.jobs.auditing.examples import write_examples
from clipbias_flows.jobs.auditing.gate import check_gate, enforce_gate, gated_attributes, write_gate
from clipbias_flows.jobs.auditing.scoring import Subjects
from clipbias_flows.jobs.embedding.embed import embed
from clipbias_flows.jobs.report import check_output_name, publish_report
from clipbias_flows.options import Option
from clipbias_flows.outcome import Outcome
from clipbias_storage.datasets import Dataset
from clipbias_storage.lake import Lake
from clipbias_storage.places import Location
from clipbias_storage.queries import query_vectors
from clipbias_storage.runs import Run


def audit(
    source: Annotated[Location | None, Option("A source to embed first: a manifest, a shard or a folder.")] = None,
    *,
    dataset: str | None = None,
    model: str | None = None,
    queries: Sequence[str] = (),
    attributes: Sequence[str] = (),
    fail_above: Annotated[
        float | None, Option("Exit 3 if a gap is credibly over this, like 0.05, and 4 if one may be.", "SHARE")
    ] = None,
    gate_on: Annotated[Sequence[str], Option("Keep the gate to this attribute. [default: all]", "ATTRIBUTE")] = (),
    report: Location | None = None,
    explain: bool = True,
    layout: str | None = None,
    columns: Sequence[str] = (),
    relabel: Sequence[str] = (),
    images: Location | None = None,
    vectors: Location | None = None,
    precision: str = "auto",
    device: str | None = None,
    replace: bool = False,
    dry_run: bool = False,
    lake: Location | None = None,
) -> Outcome:
    """Audit a dataset by gender, race, both and any further `attributes`, and write its report.

    With a `source`, embed that first. Queries default to the dataset's professions. `explain` adds
    Grad-CAM maps of the worst misranks to the report.

    `fail_above` sets a gate on every gap, or on those of the attributes `gate_on`. Unless it passes, this raises
    `GateError` once the run and its report are written.
    """
    check_gate(fail_above, gate_on)
    check_precision(precision)
    check_output_name(report)
    if source is not None:
        embedded = embed(
            source,
            dataset=dataset,
            model=model,
            layout=layout,
            columns=columns,
            relabel=relabel,
            images=images,
            vectors=vectors,
            precision=precision,
            device=device,
            replace=replace,
            dry_run=dry_run,
            lake=lake,
        )
        if dry_run:
            return embedded
        dataset = embedded.dataset
    elif layout or columns or relabel or images or vectors or replace or dry_run:
        raise UsageError("Options like --layout, --map and --dry-run say how to read a source. Name the source too.")
    opened, spec = Lake.open(lake), ModelSpec.parse(model or DEFAULT_MODEL)
    stored = Dataset.open(opened, dataset, spec)
    precisions = sorted(stored.items("image", "precision")["precision"].unique())
    if precision == "float32" and "auto" in precisions:
        raise ClipbiasError(
            f"Dataset {stored.name!r} was not embedded in float32. Name its source too: {stored.embed_run['source']}"
        )
    subjects = Subjects.load(stored, queries, attributes)
    gated = gated_attributes(gate_on, subjects.attributes)
    gate = {"fail_above": fail_above, "gate_on": gated} if fail_above else {}
    with subjects.start_run("audit", **gate).recorded() as run:
        run.details["precision"] = precisions
        write_plain_audit(run, subjects, explain, device)
        if fail_above:
            write_gate(run, subjects.queries, gated, fail_above)
        del subjects
        write_changes_since_last(run)
    return enforce_gate(publish_report(run, report))


def write_plain_audit(run: Run, subjects: Subjects, explain: bool, device: str | None) -> tuple[Floats, Floats]:
    """Audit the model as it is. Returns the vectors of the texts and their scores."""
    vectors = query_vectors(run.lake, run.model, subjects.texts, device)
    scores = subjects.score(vectors)
    write_scored_audit(run, subjects, scores, explain, device)
    return vectors, scores


def write_scored_audit(run: Run, subjects: Subjects, scores: Floats, explain: bool, device: str | None) -> None:
    """Everything that an audit stores, from scores that may come from anywhere."""
    table = subjects.write_audit(run, run.parameters.get("method", PLAIN), scores)
    write_examples(run, subjects, table, explain, device)
    subjects.write_coverage(run)


def check_step(options: Mapping[str, Any]) -> None:
    check_gate(options.get("fail_above"), options.get("gate_on", ()))
