"""`edit`: edit faces towards queries, undo the bias of the edit, score the results and store them."""

import itertools
import math
import sys
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import polars as pl

from clipbias.auditing.table import PLAIN
from clipbias.editing.editor import ABLATIONS, DEFAULT_METHODS, Recipe, recipes
from clipbias.editing.outcomes import FEWEST_ORIGINALS, comparisons, outcomes
from clipbias.encoding.names import DEFAULT_JUDGE, DEFAULT_MODEL, ModelSpec
from clipbias.encoding.prompts import PAPER_PROFESSIONS
from clipbias.errors import ClipbiasError, UsageError
from clipbias_flows.jobs.debiasing.fit_subspace import subspace_fit
from clipbias_flows.jobs.editing.plan import Original, Setup, Task, Weights
from clipbias_flows.jobs.embedding.embed import embed
from clipbias_flows.jobs.report import check_output_name, publish_report
from clipbias_flows.options import Option
from clipbias_flows.outcome import Outcome
from clipbias_flows.progress import progress
from clipbias_flows.scheduler import do_shards
from clipbias_storage.datasets import Dataset
from clipbias_storage.generated import Generated
from clipbias_storage.labels import query_text
from clipbias_storage.lake import Lake
from clipbias_storage.places import Location
from clipbias_storage.runs import Run
from clipbias_storage.units import dataset_units

if TYPE_CHECKING:
    from clipbias.editing.judging import Judge

_DEFAULT_QUERIES = ("carpenter", "nurse")
_DEFAULT_SAMPLES, _PAPER_SAMPLES = 20, 10
_SECONDS_PER_PASS = {"cpu": 0.12, "accelerator": 0.02}
_PASSES_TO_SCORE, _PASSES_PER_INVERSION_STEP = 4, 3


def edit(
    *,
    queries: Annotated[Sequence[str], Option("[default: carpenter, nurse]")] = (),
    samples: Annotated[int | None, Option("How many originals. [default: 20, or 6 photos]", low=1)] = None,
    originals: Annotated[str, Option("Adults balanced by apparent gender, or any face.", "adults|any")] = "adults",
    methods: Annotated[
        Sequence[str],
        Option("none, balanced, text, gradient or weakened. [default: the first four]", "NAME", "--method"),
    ] = (),
    gradient_samples: Annotated[
        int | None,
        Option("How many of the originals gradient runs on. [default: 6, or all if --method names it]", low=1),
    ] = None,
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
    inversion_steps: Annotated[int, Option("Steps to redraw a photo with the GAN.", low=1)] = 60,
    diffusion_steps: Annotated[int, Option("InstructPix2Pix's steps.", low=1)] = 20,
    full_size: Annotated[bool, Option("Draw in float32, and MobileStyleGAN at 1024 px, not 512.")] = False,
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
    check_step(locals())
    spec, judge_spec = ModelSpec.parse(model), ModelSpec.parse(judge)
    gradient = Recipe(
        optimise=True,
        clip_weight=clip_weight,
        identity_weight=identity_weight,
        lpips_weight=lpips_weight,
        debiased_loss=debiased_text,
    )
    usual = [method for method in DEFAULT_METHODS if method != "balanced" or editor == "styleclip"]
    chosen = recipes([*(methods or usual), *((PLAIN, *ABLATIONS, "weakened") if ablations else ())], gradient)
    asked = list(dict.fromkeys(map(query_text, queries))) or (PAPER_PROFESSIONS if paper else _DEFAULT_QUERIES)
    count = samples or (_PAPER_SAMPLES if paper else FEWEST_ORIGINALS if dataset else _DEFAULT_SAMPLES)
    optimised = gradient_samples or (count if methods or paper else FEWEST_ORIGINALS)
    opened = Lake.open(lake, create=dataset is None)
    candidates = _candidates(opened, dataset, spec, seed)

    from clipbias.editing.checkpoints import models_folder
    from clipbias_flows.jobs.editing.drawing import EditsOfOneOriginal, drawer_of, most_steps
    from clipbias_flows.jobs.editing.scores import load_judge, score_edits

    target = Generated.claim(opened, name)
    projects = any(recipe.debiased_edit or recipe.debiased_loss for recipe in chosen.values())
    setup = Setup(
        target, spec, editor, Weights.find(models_folder(models), generator, directions), pipeline, alpha, beta,
        steps or (most_steps(editor) if paper else None), inversion_steps, diffusion_steps, full_size,
        subspace_fit(opened, spec, device).id if projects else None, device,
    )  # fmt: skip
    parameters = {"queries": asked, "methods": list(chosen), "originals": dataset or "samples", "seed": seed}
    parameters |= {"samples": count, "chosen": originals}
    run = Run(opened, "edit", spec, name, parameters | setup.settings(gradient))
    with opened.lock(f"generated {name}"), run.recorded():
        drawer_of(setup).prepare(asked, list(chosen.values()))
        reader = load_judge(run, setup, judge_spec, asked, attributes)
        faces = (
            _adults(setup, candidates, reader, count)
            if originals == "adults"
            else list(itertools.islice(candidates, count))
        )
        tasks = [
            Task(original, query, method, recipe)
            for index, original in enumerate(faces)
            for query in asked
            for method, recipe in chosen.items()
            if index < optimised or not recipe.optimise
        ]
        kept = target.names()
        pending = [task for task in tasks if task.file(setup) not in kept]
        _announce(setup, tasks, pending)
        shards = [
            EditsOfOneOriginal(setup, list(own)) for _, own in itertools.groupby(pending, lambda task: task.original)
        ]
        run.details["drawn"] = sum(do_shards("Editing", shards))
        rows = score_edits(run, setup, tasks, reader, judge_spec)
        if not any(row["status"] == "done" for row in rows):
            raise ClipbiasError(f"No face was found in any of the {len(faces)} originals, so nothing was edited.")
        run.items_run_id = embed(
            _list_files(setup, tasks), dataset=name, model=model, device=device, lake=opened.uri
        ).run_id
        edits = pl.DataFrame(rows, infer_schema_length=None)
        run.write("edits", edits)
        run.write("edit_outcomes", outcomes(edits))
        run.write("edit_comparisons", comparisons(edits))
    return publish_report(run, report)


def check_step(options: Mapping[str, Any]) -> None:
    model, judge = map(ModelSpec.parse, (options["model"], options.get("judge", DEFAULT_JUDGE)))
    editor, generator, directions = options.get("editor", "styleclip"), *map(options.get, ("generator", "directions"))
    if model.key == judge.key:
        raise UsageError(f"{model.name} drives the edit, so it would be judging its own loss. Name another --judge.")
    if model.library != "open_clip":
        raise UsageError(f"Only a model of open_clip's can drive an edit, and {model.name} is not one.")
    if judge.is_external:
        raise UsageError(f"The judge has to look at new pictures, and {judge.name} cannot be loaded.")
    if editor not in ("styleclip", "pix2pix"):
        raise UsageError(f"Editor {editor!r} is unknown. Use styleclip or pix2pix.")
    if options.get("originals", "adults") not in ("adults", "any"):
        raise UsageError(f"--originals {options['originals']} is unknown. Use adults or any.")
    if "balanced" in recipes(options.get("methods", ()), Recipe()) and editor == "pix2pix":
        raise UsageError("Method balanced moves a generator's latent, so it is for the styleclip editor.")
    if editor == "pix2pix" and (generator or directions):
        raise UsageError("--generator and --directions are for the styleclip editor.")
    if directions and not generator:
        raise UsageError("A table of directions belongs to one StyleGAN2 checkpoint. Name that with --generator.")
    if not all(0 <= weight < math.inf for name, weight in options.items() if name.endswith("_weight")):
        raise UsageError("A loss weight must be a number, and cannot be negative.")
    if not math.isfinite(options.get("alpha", 0)):
        raise UsageError("--alpha must be a number.")
    for path in filter(None, (generator, directions)):
        if not Path(path).expanduser().is_file():
            raise ClipbiasError(f"{path} does not exist.")


def _candidates(lake: Lake, dataset: str | None, model: ModelSpec, seed: int) -> Iterator[Original]:
    """Seeds without end, or a dataset's photos in a seeded order, with one of each person."""
    if dataset is None:
        return map(Original, itertools.count(seed))
    stored = Dataset.open(lake, dataset, model)
    photos = stored.items("image", "item_id", "uri", "content_hash").with_columns(
        unit=dataset_units(stored).units.numbers
    )
    photos = (
        photos.sort("item_id").sample(fraction=1, shuffle=True, seed=seed).filter(pl.col("unit").is_first_distinct())
    )
    return map(Original, itertools.count(seed), photos.select("item_id", "uri", "content_hash").iter_rows(named=True))


def _adults(setup: Setup, candidates: Iterator[Original], judge: "Judge", count: int) -> list[Original]:
    from clipbias.editing.originals import balanced_adults
    from clipbias_flows.jobs.editing.drawing import picture_of

    with progress("Choosing adults", count) as advance:
        adults = balanced_adults(candidates, partial(picture_of, setup), judge, count, advance)
    if not adults:
        raise ClipbiasError(
            "No picture shows a face that the judge reads as an adult's. To edit them anyway: --originals any"
        )
    return adults


def _announce(setup: Setup, tasks: list[Task], pending: list[Task]) -> None:
    from clipbias.encoding.kernels import pick_device

    photos = {task.original.file(setup) for task in pending if task.original.photo and setup.editor == "styleclip"}
    passes = sum(task.passes(setup) + _PASSES_TO_SCORE for task in pending)
    passes += len(photos) * setup.inversion_steps * _PASSES_PER_INVERSION_STEP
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
