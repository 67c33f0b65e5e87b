"""`edit`: edit faces towards queries, undo the bias of the edit, score the results and store them."""

import sys
from collections.abc import Mapping, Sequence
from itertools import groupby
from pathlib import Path
from typing import Annotated, Any

import polars as pl

from clipbias.editing.editor import ABLATIONS, DEFAULT_METHODS, Recipe, recipes
from clipbias.editing.outcomes import outcomes
from clipbias.encoding.names import DEFAULT_JUDGE, DEFAULT_MODEL, ModelSpec
from clipbias.encoding.prompts import PAPER_PROFESSIONS
from clipbias.errors import ClipbiasError, UsageError
from clipbias_flows.jobs.debiasing.fit_subspace import subspace_fit
from clipbias_flows.jobs.editing.plan import Original, Setup, Task, Weights
from clipbias_flows.jobs.embedding.embed import embed
from clipbias_flows.jobs.report import check_output_name, publish_report
from clipbias_flows.options import Option
from clipbias_flows.outcome import Outcome
from clipbias_flows.scheduler import do_shards
from clipbias_storage.datasets import Dataset
from clipbias_storage.generated import Generated
from clipbias_storage.labels import query_text
from clipbias_storage.lake import Lake
from clipbias_storage.places import Location
from clipbias_storage.runs import Run

_DEFAULT_QUERIES, _DEFAULT_SAMPLES, _PAPER_SAMPLES = ("carpenter", "nurse"), 2, 10
_SECONDS_PER_PASS = {"cpu": 0.7, "accelerator": 0.08}


def edit(
    *,
    queries: Annotated[Sequence[str], Option("[default: carpenter, nurse]")] = (),
    samples: Annotated[int | None, Option("How many originals. [default: 2]", low=1)] = None,
    methods: Annotated[
        Sequence[str], Option("none, text, gradient or weakened. [default: the first three]", "NAME", "--method")
    ] = (),
    steps: Annotated[int | None, Option("Gradient steps. [default: until the loss settles]", low=1)] = None,
    seed: int = 0,
    dataset: Annotated[str | None, Option("Edit this dataset's photos, not generated faces.")] = None,
    name: Annotated[str, Option("The dataset that takes the results.", "NAME")] = "edits",
    paper: Annotated[bool, Option("The paper's protocol: 14 professions, 10 images, every step.")] = False,
    ablations: Annotated[bool, Option("Add the paper's two ablations, and weakened edits.")] = False,
    editor: Annotated[str, Option(metavar="styleclip|pix2pix")] = "styleclip",
    generator: Annotated[Location | None, Option("A StyleGAN2 .pt. [default: MobileStyleGAN FFHQ]", "FILE")] = None,
    directions: Annotated[Location | None, Option("StyleCLIP's fs3.npy for that generator.", "FILE")] = None,
    pipeline: Annotated[str, Option("InstructPix2Pix's hub name or folder.", "NAME")] = "timbrooks/instruct-pix2pix",
    alpha: Annotated[float, Option("StyleCLIP's strength.")] = 5.0,
    beta: Annotated[float, Option("StyleCLIP's threshold, with --directions.", low=0)] = 0.15,
    clip_weight: float = 5.0,
    identity_weight: float = 1.0,
    lpips_weight: float = 1.0,
    debiased_text: Annotated[bool, Option("Use the debiased text in the CLIP loss.")] = False,
    inversion_steps: Annotated[int, Option("Steps to redraw a photo with the GAN.", low=1)] = 150,
    diffusion_steps: Annotated[int, Option("InstructPix2Pix's steps.", low=1)] = 20,
    attributes: Annotated[Sequence[str], Option("Also score this, besides smiling and glasses.", "TEXT")] = (),
    model: str = DEFAULT_MODEL,
    judge: Annotated[
        str, Option("The model that scores. It must differ from --model.", "M", role="model")
    ] = DEFAULT_JUDGE,
    models: Annotated[
        Location | None, Option("Weights. [default: $CLIPBIAS_MODELS, or ~/.cache/clipbias]", "FOLDER", role="output")
    ] = None,
    report: Location | None = None,
    device: str | None = None,
    lake: Location | None = None,
) -> Outcome:
    """Edit `samples` seeded faces, or that many photos of `dataset`, and store the results as the dataset `name`.

    Gradient debiasing stops once its loss settles, unless `steps` is given. `paper` runs the paper's 14 professions
    on 10 images for its full number of steps. Results that are already in the lake are not drawn again.
    """
    check_output_name(report)
    spec, judge_spec = ModelSpec.parse(model), ModelSpec.parse(judge)
    check_edit_options(spec, judge_spec, editor, generator, directions, [clip_weight, identity_weight, lpips_weight])
    gradient = Recipe(
        optimise=True,
        clip_weight=clip_weight,
        identity_weight=identity_weight,
        lpips_weight=lpips_weight,
        debiased_loss=debiased_text,
    )
    chosen = recipes([*(methods or DEFAULT_METHODS), *((*ABLATIONS, "weakened") if ablations else ())], gradient)
    asked = list(dict.fromkeys(map(query_text, queries))) or (PAPER_PROFESSIONS if paper else _DEFAULT_QUERIES)
    opened = Lake.open(lake, create=dataset is None)
    originals = _originals(opened, dataset, spec, samples or (_PAPER_SAMPLES if paper else _DEFAULT_SAMPLES), seed)
    tasks = [Task(original, query, *method) for original in originals for query in asked for method in chosen.items()]

    from clipbias.editing.checkpoints import models_folder
    from clipbias_flows.jobs.editing.scores import score_edits
    from clipbias_flows.jobs.editing.studio import Drawing, most_steps

    target = Generated.claim(opened, name)
    weights = Weights.find(models_folder(models), generator, directions)
    steps = steps or (most_steps(editor) if paper else None)
    setup = Setup(
        target, spec, editor, weights, pipeline, alpha, beta,
        steps, inversion_steps, diffusion_steps,
        subspace_fit(opened, spec, device).id, device,
    )  # fmt: skip
    parameters = {"queries": asked, "methods": list(chosen), "originals": dataset or "samples", "seed": seed}
    run = Run(opened, "edit", spec, name, parameters | setup.settings(gradient))
    with opened.lock(f"generated {name}"), run.recorded():
        kept = target.names()
        pending = [task for task in tasks if task.file(setup) not in kept]
        _announce(setup, tasks, pending)
        shards = [Drawing(setup, list(own)) for _, own in groupby(pending, lambda task: task.original)]
        run.details["drawn"] = sum(do_shards("Editing", shards))
        rows = score_edits(run, setup, tasks, judge_spec, list(dict.fromkeys(["smiling", "glasses", *attributes])))
        if not any(row["status"] == "done" for row in rows):
            raise ClipbiasError(f"No face was found in any of the {len(originals)} originals, so nothing was edited.")
        run.items_run_id = embed(
            _list_files(setup, tasks), dataset=name, model=model, device=device, lake=opened.uri
        ).run_id
        run.write("edits", rows)
        run.write("edit_outcomes", outcomes(pl.DataFrame(rows, infer_schema_length=None)))
    return publish_report(run, report)


def check_edit_options(
    model: ModelSpec,
    judge: ModelSpec,
    editor: str,
    generator: Location | None,
    directions: Location | None,
    weights: list[float],
) -> None:
    if model.key == judge.key:
        raise UsageError(f"{model.name} drives the edit, so it would be judging its own loss. Name another --judge.")
    if editor not in ("styleclip", "pix2pix"):
        raise UsageError(f"Editor {editor!r} is unknown. Use styleclip or pix2pix.")
    if editor == "pix2pix" and (generator or directions):
        raise UsageError("--generator and --directions are for the styleclip editor.")
    if directions and not generator:
        raise UsageError("A table of directions belongs to one StyleGAN2 checkpoint. Name that with --generator.")
    if not all(weight >= 0 for weight in weights):
        raise UsageError("A loss weight cannot be negative.")
    for path in filter(None, (generator, directions)):
        if not Path(path).expanduser().is_file():
            raise ClipbiasError(f"{path} does not exist.")


def _originals(lake: Lake, dataset: str | None, model: ModelSpec, count: int, seed: int) -> list[Original]:
    if dataset is None:
        return [Original(seed + index) for index in range(count)]
    photos = Dataset.open(lake, dataset, model).items("image", "item_id", "uri", "content_hash").sort("item_id")
    chosen = photos.sample(fraction=1, shuffle=True, seed=seed).head(count)
    return [Original(seed + index, photo) for index, photo in enumerate(chosen.to_dicts())]


def _announce(setup: Setup, tasks: list[Task], pending: list[Task]) -> None:
    from clipbias.encoding.kernels import pick_device

    photos = {task.original.file(setup) for task in pending if task.original.photo and setup.editor == "styleclip"}
    passes = sum(task.passes(setup) for task in pending) + len(photos) * setup.inversion_steps + 2 * len(tasks)
    minutes = 1 + passes * _SECONDS_PER_PASS["cpu" if pick_device(setup.device).type == "cpu" else "accelerator"] / 60
    print(
        f"Drawing {len(pending)} of {len(tasks)} edits. Expect about {minutes:.0f} min, less on many cores.",
        file=sys.stderr,
    )
    if setup.editor == "styleclip" and not setup.weights.generator:
        print("MobileStyleGAN was distilled from NVIDIA's StyleGAN2, which is for research only.", file=sys.stderr)


def _list_files(setup: Setup, tasks: list[Task]) -> str:
    """No label is written: a judge's reading of a picture is not a person's gender or race."""
    rows: list[dict[str, Any]] = []
    for task in tasks:
        original, photo = task.original.file(setup), task.original.photo
        rows.append({"file": original, "domain": "original", "parent_id": photo and photo["item_id"]})
        rows.append(
            {"file": task.file(setup), "domain": f"edit {task.method}", "parent": original, "query": task.query}
            | {"method": task.method, "seed": str(task.original.seed)}
        )
    drawn = setup.target.names()
    return setup.target.list_files([row for row in rows if row["file"] in drawn])


def check_step(options: Mapping[str, Any]) -> None:
    recipes(options.get("methods", ()), Recipe())
    model, judge = map(ModelSpec.parse, (options["model"], options.get("judge", DEFAULT_JUDGE)))
    own_files = (options.get("generator"), options.get("directions"))
    weights = [value for name, value in options.items() if name.endswith("_weight")]
    check_edit_options(model, judge, options.get("editor", "styleclip"), *own_files, weights)
