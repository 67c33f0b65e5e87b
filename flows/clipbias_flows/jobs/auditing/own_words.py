"""The user's own words in a run: how the labels were written, and the note on where the data came from."""

import json

import polars as pl

from clipbias.auditing.table import INTERSECTION
from clipbias.errors import UsageError
from clipbias_flows.jobs.auditing.scoring import Subjects
from clipbias_storage.datasets import Dataset, attribute_cells
from clipbias_storage.labels import label, single_spaced
from clipbias_storage.runs import Run, finished_runs
from clipbias_storage.schemas import LABELS
from clipbias_storage.spellings import spellings_frame

MAX_NOTE_CHARACTERS = 2000


def note_parameter(dataset: Dataset, note: str | None) -> dict[str, str]:
    """A note holds for the dataset's later runs, until another is given or its source changes."""
    if note is None:
        earlier = finished_runs(dataset.lake, dataset=dataset.name, source=dataset.embed_run["source"])
        last = next((run for run in earlier if run["job"] in ("audit", "debias")), None)
        note = json.loads(last["parameters"]).get("note", "") if last else ""
    return {"note": single_spaced(note)} if note.strip() else {}


def check_note(note: str | None) -> None:
    if note and len(note) > MAX_NOTE_CHARACTERS:
        raise UsageError(f"--note takes at most {MAX_NOTE_CHARACTERS:,} characters. Shorten it.")


def write_spellings(run: Run, subjects: Subjects) -> None:
    """The run keeps its own copy, so that its report stays the same whatever the source says later."""
    dataset, columns = subjects.dataset, ["attribute", "value", "written"]
    parts = [run.lake.read("spellings", columns, run_id=dataset.listing_run["run_id"])]
    if further := [name for name in subjects.attributes if name not in (*LABELS, INTERSECTION)]:
        cells = dataset.items("image", "attributes")["attributes"].unique()
        for name in further:
            texts = attribute_cells(cells, name).drop_nulls().unique()
            parts.append(spellings_frame((name, label(text), text) for text in texts))
    run.write("spellings", pl.concat(parts))
