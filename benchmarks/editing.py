"""Gradient debiasing against the plain recipe: float32, full size, the LPIPS library's own pass, 100 steps."""

import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import islice

import numpy as np
import torch

from benchmarks.lakes import HOME
from benchmarks.measuring import header, row
from clipbias.editing.checkpoints import models_folder
from clipbias.editing.editor import Recipe, Texts
from clipbias.editing.faces import FaceFinder
from clipbias.editing.gradient import debiasing_loss, descend
from clipbias.editing.losses import Critics
from clipbias.editing.mobilestylegan import MobileStyleGAN
from clipbias.editing.mobilestylegan_weights import load_weights
from clipbias.editing.pixels import to_image
from clipbias.editing.styleclip import StyleCLIP
from clipbias.encoding.names import DEFAULT_MODEL, ModelSpec
from clipbias.encoding.pool import shared_encoder
from clipbias.memory import keep_freed_memory
from clipbias_storage.lake import Lake
from clipbias_storage.queries import query_vectors

CASES = ((0, "carpenter"),)
STEPS, SHARE, CHECK_EVERY = 100, 0.95, 4


def main() -> None:
    header(
        "case", "plain, 100 steps (s)", "plain to 95% (s)", "ours to 95% (s)", "steps", "x 100 steps", "x plain to 95%"
    )
    for seed, query in CASES:
        start, times, losses = _in_own_process(seed, query, None, None)
        goal = losses[0] - SHARE * (losses[0] - min(losses))
        plain = next(elapsed for elapsed, loss in zip(times, losses, strict=True) if loss <= goal)
        _, our_times, our_losses = _in_own_process(seed, query, start, goal)
        if our_losses[-1] > goal:
            row(f"{seed}, {query}", times[-1], plain, "never", len(our_times) - 1, "", "")
        else:
            ours = our_times[-1]
            row(f"{seed}, {query}", times[-1], plain, ours, len(our_times) - 1, times[-1] / ours, plain / ours)


def _in_own_process(*arguments: object) -> tuple[np.ndarray, list[float], list[float]]:
    """The command's allocator setting lasts for a process, and the plain recipe does not have it."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(_trace, *arguments).result()


def _trace(
    seed: int, query: str, start: np.ndarray | None, goal: float | None
) -> tuple[np.ndarray, list[float], list[float]]:
    """Without a goal, the plain recipe. With one, ours until the float32 loss, taken off the clock, reaches it."""
    plain = goal is None
    if not plain:
        keep_freed_memory()
    spec, models, cpu = ModelSpec.parse(DEFAULT_MODEL), models_folder(None), torch.device("cpu")
    critics, embed = (
        Critics(shared_encoder(spec, "cpu").model, models, cpu),
        partial(query_vectors, Lake.open(HOME / "real", create=True), spec),
    )
    if plain:
        critics.distance_from = lambda before: lambda after: critics.perceptual(before, after).sum()
    editor = StyleCLIP(MobileStyleGAN(load_weights(models, cpu)), critics, Texts(embed, lambda z: z), None, 5, 0.15)
    code = editor.generator.sample(seed)
    original, edited = editor.render(code), editor.edit(code, query, Recipe(), seed) if plain else torch.tensor(start)
    face = FaceFinder(models).find(to_image(original))
    loss = debiasing_loss(critics, original, editor.render(edited), face, embed([editor.prompt(query)])[0], Recipe())
    times, losses, elapsed, resumed = [], [], 0.0, time.perf_counter()
    for step, (current, value) in enumerate(
        islice(descend(editor, edited, loss, exact=plain), STEPS * (1 if plain else 2) + 1)
    ):
        elapsed += time.perf_counter() - resumed
        checked = not plain and step % CHECK_EVERY == 0
        times.append(elapsed)
        losses.append(float(loss(editor.render(current))) if checked else value)
        if checked and losses[-1] <= goal:
            break
        resumed = time.perf_counter()
    return edited.numpy(), times, losses
