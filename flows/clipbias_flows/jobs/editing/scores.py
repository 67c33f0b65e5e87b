"""Scores each saved edit against its original."""

import json
from collections.abc import Sequence
from functools import partial
from itertools import groupby
from typing import Any

import numpy as np
from PIL import Image

from clipbias.editing.faces import Face
from clipbias.editing.judging import Appearance, Judge, changes
from clipbias.encoding.names import ModelSpec
from clipbias.encoding.pool import shared_encoder
from clipbias.encoding.prompts import AS_TYPED, PAPER_PROFESSIONS
from clipbias_flows.jobs.editing import fit_attributes
from clipbias_flows.jobs.editing.drawing import drawer_of
from clipbias_flows.jobs.editing.plan import Setup, Task
from clipbias_flows.jobs.likelihood import fit_whitening
from clipbias_flows.progress import progress
from clipbias_storage import files
from clipbias_storage.fits import newest_fit
from clipbias_storage.items import digest, item_id
from clipbias_storage.queries import query_vectors
from clipbias_storage.runs import Run

Row = dict[str, Any]


def load_judge(run: Run, setup: Setup, model: ModelSpec, queries: Sequence[str], further: Sequence[str]) -> Judge:
    drawer, probes = drawer_of(setup), newest_fit(run.lake, fit_attributes.KIND, model)
    if probes:
        probes.note_use(run)
    run.details |= {
        "judge": model.name,
        "attribute_scores": f"probes {probes.name!r} for {', '.join(probes.arrays)}" if probes else "zero-shot",
        "identity_loss": drawer.networks.identity_name,
        "identity_judge": "dlib's recogniser" if drawer.finder.recognises else f"{model.name} on the head",
    }
    return Judge(
        shared_encoder(model, setup.device).encode_images,
        partial(query_vectors, run.lake, model, device=setup.device, prompt=AS_TYPED),
        drawer.finder,
        {query: drawer.editor.prompt(query) for query in [*PAPER_PROFESSIONS, *queries]},
        list(dict.fromkeys(["smiling", "glasses", *further])),
        probes.arrays if probes else None,
        json.loads(probes.record["details"])["classes"] if probes else None,
    )


def score_edits(run: Run, setup: Setup, tasks: Sequence[Task], judge: Judge, judge_model: ModelSpec) -> list[Row]:
    """One row a task. A task with no picture had no face."""
    target, rows = setup.target, []
    kept = target.names()
    fit = newest_fit(run.lake, fit_whitening.KIND, judge_model, modality="image") or newest_fit(
        run.lake, fit_whitening.KIND, setup.model, modality="image"
    )
    if fit:
        fit.note_use(run)
        run.details["likelihood_fit"] = fit.name
    whitening = fit and fit_whitening.whitening_of(fit)

    def opened(name: str) -> tuple[Image.Image, Row]:
        file = target.open(name)
        image, columns = Image.open(file), dict[str, Any](content_hash=files.content_hash(file.getvalue()))
        if fit and whitening:
            vectors = shared_encoder(fit.model(), setup.device).encode_images([image], "float32")
            columns["log_likelihood"] = float(whitening.log_likelihood(vectors)[0])
        return image, columns | {"uri": str(target.folder / name)}

    def appearance(image: Image.Image, content_hash: str, face: Face | None) -> Appearance:
        """The judge's vectors are kept for the next run. No manifest lists them, so any `forget` deletes them."""
        name = f"{digest(content_hash, face and face.box, judge_model.key, bool(judge.trained))}.npy"
        if name not in kept:
            target.save_array(name, judge.look(image, face))
        return judge.read(image, face, np.load(target.open(name)))

    with progress("Scoring edits", len(tasks)) as advance:
        for original, own in groupby(tasks, lambda task: task.original):
            parent = original.file(setup)
            shared: Row = {"seed": original.seed, "source_id": original.photo and original.photo["item_id"]}
            if parent in kept:
                image, columns = opened(parent)
                face, lpips = judge.finder.find(image), drawer_of(setup).networks.picture_distance_from(image)
                before = appearance(image, columns["content_hash"], face)
                shared |= {f"parent_{name}": value for name, value in columns.items()}
                shared["parent_id"] = item_id(target.dataset, parent)
            for task in own:
                row = shared | {"query": task.query, "method": task.method, "status": "no face"}
                row["settings"] = json.dumps(setup.settings(task.recipe))
                if (name := task.file(setup)) in kept:
                    image, columns = opened(name)
                    row |= columns | changes(before, appearance(image, columns["content_hash"], face), task.query)
                    row |= {"item_id": item_id(target.dataset, name), "status": "done", "lpips": lpips(image)}
                    row |= {"steps": int(image.info["steps"]), "further_changes": json.dumps(row["further_changes"])}
                rows.append(row)
                advance(1)
    return rows
