"""Commands that edit faces and judge the edits."""

from pathlib import Path
from typing import Annotated

from typer import Option, Typer

from clipbias.encoding.names import DEFAULT_JUDGE, DEFAULT_MODEL
from clipbias.memory import keep_freed_memory
from clipbias_flows.cli import options
from clipbias_flows.cli.running import run_job

commands, fits = Typer(), Typer()


@fits.command()
def attributes(
    dataset: options.Dataset = None,
    model: options.Model = DEFAULT_JUDGE,
    name: options.FitName = "attributes",
    lake: options.Lake = None,
    prefect: options.Prefect = False,
) -> None:
    """Train the probes that judge edits, on labelled face crops."""
    run_job("fit_attributes", **locals())


@commands.command()
def edit(
    queries: Annotated[list[str] | None, Option("--query", metavar="TEXT", help="[default: carpenter, nurse]")] = None,
    samples: Annotated[int | None, Option(min=1, help="How many originals. [default: 2]")] = None,
    methods: Annotated[
        list[str] | None,
        Option("--method", metavar="NAME", help="none, text, gradient or weakened. [default: the first three]"),
    ] = None,
    steps: Annotated[int | None, Option(min=1, help="Gradient steps. [default: until the loss settles]")] = None,
    seed: options.Seed = 0,
    dataset: Annotated[
        str | None, Option(metavar="NAME", help="Edit this dataset's photos, not generated faces.")
    ] = None,
    name: Annotated[str, Option("--name", help="The dataset that takes the results.")] = "edits",
    paper: Annotated[
        bool, Option("--paper", help="The paper's protocol: 14 professions, 10 images, every step.")
    ] = False,
    ablations: Annotated[
        bool, Option("--ablations", help="Add the paper's two ablations, and weakened edits.")
    ] = False,
    editor: Annotated[str, Option(metavar="styleclip|pix2pix")] = "styleclip",
    generator: Annotated[
        Path | None, Option(metavar="FILE", help="A StyleGAN2 .pt. [default: MobileStyleGAN FFHQ]")
    ] = None,
    directions: Annotated[Path | None, Option(metavar="FILE", help="StyleCLIP's fs3.npy for that generator.")] = None,
    pipeline: Annotated[str | None, Option(metavar="NAME", help="InstructPix2Pix's hub name or folder.")] = None,
    alpha: Annotated[float, Option(help="StyleCLIP's strength.")] = 5.0,
    beta: Annotated[float, Option(min=0, help="StyleCLIP's threshold, with --directions.")] = 0.15,
    clip_weight: float = 5.0,
    identity_weight: float = 1.0,
    lpips_weight: float = 1.0,
    debiased_text: Annotated[bool, Option("--debiased-text", help="Use the debiased text in the CLIP loss.")] = False,
    inversion_steps: Annotated[int, Option(min=1, help="Steps to redraw a photo with the GAN.")] = 150,
    diffusion_steps: Annotated[int, Option(min=1, help="InstructPix2Pix's steps.")] = 20,
    attributes: Annotated[
        list[str] | None, Option("--attribute", metavar="TEXT", help="Also score this, besides smiling and glasses.")
    ] = None,
    model: options.Model = DEFAULT_MODEL,
    judge: Annotated[
        str, Option(metavar="M", help="The CLIP that scores. It must differ from --model.")
    ] = DEFAULT_JUDGE,
    models: Annotated[
        Path | None, Option(metavar="FOLDER", help="Weights. [default: $CLIPBIAS_MODELS, or ~/.cache/clipbias]")
    ] = None,
    report: options.Report = None,
    device: options.Device = None,
    dask: options.Dask = None,
    lake: options.Lake = None,
    prefect: options.Prefect = False,
) -> None:
    """Edit faces with CLIP, measure the bias of the edit, and undo it."""
    keep_freed_memory()
    run_job("edit", **locals())
