"""Scores each saved edit against its original."""

import json
from collections.abc import Sequence
from functools import partial
from itertools import groupby
from typing import Any

import torch
from PIL import Image

from clipbias.editing.judging import Judge
from clipbias.editing.pixels import resized, squared, to_tensor
from clipbias.encoding.names import ModelSpec
from clipbias.encoding.pool import shared_encoder
from clipbias.encoding.prompts import PAPER_PROFESSIONS
from clipbias_flows.jobs.editing import fit_attributes
from clipbias_flows.jobs.editing.plan import Setup, Task
from clipbias_flows.jobs.editing.studio import studio_of
from clipbias_flows.jobs.likelihood import fit_whitening
from clipbias_flows.progress import progress
from clipbias_storage import files
from clipbias_storage.fits import newest_fit
from clipbias_storage.items import item_id
from clipbias_storage.queries import query_vectors
from clipbias_storage.runs import Run

_LPIPS_SIDE = 256


def score_edits(
    run: Run, setup: Setup, tasks: Sequence[Task], judge_model: ModelSpec, further: Sequence[str]
) -> list[dict[str, Any]]:
    """One row a task. A task with no picture had no face."""
    studio, target = studio_of(setup), setup.target
    judge = _judge(run, setup, judge_model, [task.query for task in tasks], further)
    fit = newest_fit(run.lake, fit_whitening.KIND, judge_model, modality="image") or newest_fit(
        run.lake, fit_whitening.KIND, setup.model, modality="image"
    )
    if fit:
        fit.note_use(run)
        run.details["likelihood_fit"] = fit.name
    whitening = fit and fit_whitening.whitening_of(fit)

    def opened(name: str, prefix: str = "") -> tuple[Image.Image, dict[str, Any], torch.Tensor]:
        file = target.open(name)
        columns: dict[str, Any] = {
            "uri": str(target.folder / name),
            "content_hash": files.content_hash(file.getvalue()),
        }
        image = Image.open(file)
        if fit and whitening:
            vectors = shared_encoder(fit.model(), setup.device).encode_images([image], "float32")
            columns["log_likelihood"] = float(whitening.log_likelihood(vectors)[0])
        small = resized(squared(to_tensor(image, studio.critics.device)), _LPIPS_SIDE)
        return image, {prefix + column: value for column, value in columns.items()}, small

    rows, drawn = [], target.names()
    with progress("Scoring edits", len(tasks)) as advance:
        for original, own in groupby(tasks, lambda task: task.original):
            name = original.file(setup)
            shared = {"seed": original.seed, "source_id": original.photo and original.photo["item_id"]}
            if name in drawn:
                image, columns, small = opened(name, "parent_")
                face, distance = studio.finder.find(image), studio.critics.distance_from(small)
                before, shared = (
                    judge.read(image, face),
                    shared | columns | {"parent_id": item_id(target.dataset, name)},
                )
            for task in own:
                row = shared | {"query": task.query, "method": task.method, "status": "no face"}
                row["settings"] = json.dumps(setup.settings(task.recipe))
                if task.file(setup) in drawn:
                    image, columns, small = opened(task.file(setup))
                    row |= columns | judge.changes(before, judge.read(image, face), task.query)
                    row |= {
                        "item_id": item_id(target.dataset, task.file(setup)),
                        "status": "done",
                        "lpips": float(distance(small)),
                    }
                    row |= {"steps": int(image.info["steps"]), "further_changes": json.dumps(row["further_changes"])}
                rows.append(row)
                advance(1)
    return rows


def _judge(run: Run, setup: Setup, model: ModelSpec, queries: Sequence[str], further: Sequence[str]) -> Judge:
    studio, probes = studio_of(setup), newest_fit(run.lake, fit_attributes.KIND, model)
    if probes:
        probes.note_use(run)
    run.details |= {
        "judge": model.name,
        "attribute_scores": f"probes {probes.name!r} for {', '.join(probes.arrays)}" if probes else "zero-shot",
        "identity_loss": studio.critics.identity_name,
        "identity_judge": "dlib's recogniser" if studio.finder.recognises else f"{model.name} on the face crop",
    }
    return Judge(
        partial(shared_encoder(model, setup.device).encode_images, precision="float32"),
        partial(query_vectors, run.lake, model, device=setup.device),
        studio.finder,
        {query: studio.editor.prompt(query) for query in [*PAPER_PROFESSIONS, *queries]},
        further,
        probes.arrays if probes else {},
        json.loads(probes.record["details"])["classes"] if probes else {},
    )
