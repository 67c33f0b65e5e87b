"""`report`: write a finished run's page again, from the figures that it stored."""

import re
from contextlib import nullcontext
from dataclasses import replace
from typing import Annotated

from clipbias.errors import ClipbiasError, UsageError
from clipbias.memory import without_cycle_collection
from clipbias_flows.options import Option
from clipbias_flows.outcome import Outcome
from clipbias_flows.pages import SECTIONS, load_section, write_page
from clipbias_flows.pages.section import Section
from clipbias_sql.connection import Views
from clipbias_storage.fits import refuse_if_deleted
from clipbias_storage.lake import Lake
from clipbias_storage.places import Location, locate
from clipbias_storage.runs import Run, finished_runs

_OUT_OF_DATE = "These figures are out of date: the dataset's items or labels have changed since this run."


def report(
    *,
    run: str | None = None,
    dataset: Annotated[str | None, Option("Take the latest run of this dataset.")] = None,
    output: Annotated[
        Location | None, Option("Where to write the report. [default: in the lake]", "FILE", role="output")
    ] = None,
    pictures: bool = True,
    lake: Location | None = None,
) -> Outcome:
    """Write the report of a run: by default the latest one that has a report, of `dataset` if that is given."""
    check_output_name(output)
    opened = Lake.open(lake)
    wanted = {column: value for column, value in {"run_id": run, "dataset": dataset}.items() if value}
    record = next((record for record in finished_runs(opened, **wanted) if record["job"] in SECTIONS), None)
    if record is None:
        which = " and ".join(f"{column} {value!r}" for column, value in wanted.items())
        raise ClipbiasError(f"There is no finished run with a report{which and ' for ' + which}. Run an audit first.")
    if record["job"].startswith("fit "):
        refuse_if_deleted(opened, record)
    if record["items_run_id"] and opened.read("items", ["added_in"], dataset=record["dataset"]).is_empty():
        raise ClipbiasError(f"Everything in dataset {record['dataset']!r} has been forgotten, with its figures.")
    holds = Views(opened, None).sql("SELECT still_holds FROM dated_runs WHERE run_id = $run", run=record["run_id"])
    return _write(opened, record["run_id"], output, pictures, None if holds.item() else _OUT_OF_DATE)


def publish_report(run: Run, output: Location | None, pictures: bool = True) -> Outcome:
    return _write(run.lake, run.id, output, pictures)


def check_output_name(output: Location | None, suffixes: tuple[str, ...] = (".html", ".htm")) -> None:
    """Fail before the long work, and never write over a file of another kind, such as the manifest."""
    if output is not None and (locate(output).suffix.lower() not in suffixes or locate(output).is_dir()):
        raise UsageError(f"{output} should name a file that ends in {suffixes[0]}.")


def outcome_of(section: Section) -> Outcome:
    """A run's results, with no page drawn."""
    run, answer = section.run, section.answer.lines if section.answer else []
    return Outcome(run["run_id"], run["dataset"], section.findings, section.summary, None, run["details"], answer)


def _write(lake: Lake, run_id: str, output: Location | None, pictures: bool, notice: str | None = None) -> Outcome:
    # A page in the lake must not be written from figures that `forget` is removing.
    with nullcontext() if output else lake.writing(), without_cycle_collection():
        section = load_section(lake, run_id)
        name = re.sub(r"[^\w-]+", "_", f"{section.run['job']}-{section.run['dataset'] or 'words'}")[:80]
        name += "" if pictures else "-no-pictures"
        path = locate(output) if output else lake.path / "reports" / f"{name}-{run_id}.html"
        write_page(path, [section], notice, pictures)
        lake.note_export(path)
    outcome = replace(outcome_of(section), report=path)
    return outcome.with_notice(notice) if notice else outcome
