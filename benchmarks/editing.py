"""What one picture costs under each method, and a gradient step against the plain recipe's."""

from functools import partial

import torch

from benchmarks.lakes import HOME
from benchmarks.measuring import header, row, seconds
from clipbias.editing.checkpoints import models_folder
from clipbias.editing.drawing import EditDrawer, Unedited
from clipbias.editing.editor import Recipe, recipes
from clipbias.editing.gradient import debiasing_loss
from clipbias.encoding.names import DEFAULT_MODEL, ModelSpec
from clipbias.memory import keep_freed_memory
from clipbias_flows.jobs.editing.drawing import drawer_of
from clipbias_flows.jobs.editing.plan import Setup, Weights
from clipbias_storage.generated import Generated
from clipbias_storage.lake import Lake

SEEDS, QUERY = (0, 1), "carpenter"
PAPER_STEPS, TIMED_STEPS = 100, 3


def main() -> None:
    keep_freed_memory()
    target, weights = (
        Generated(Lake.open(HOME / "real", create=True), "edits"),
        Weights.find(models_folder(None), None, None),
    )
    drawer = drawer_of(
        Setup(target, ModelSpec.parse(DEFAULT_MODEL), "styleclip", weights, "", 5, 0.15, None, 1, 1, False, None, "cpu")
    )
    methods = recipes(["balanced", "none", "gradient"], Recipe(optimise=True))
    drawer.prepare([QUERY], list(methods.values()))
    originals = [drawer.unedited(drawer.code_of_seed(seed), seed) for seed in SEEDS]
    drawer.edit(originals[0], QUERY, methods["gradient"], 1)  # Loads the networks.
    costs = {
        method: sum(seconds(partial(drawer.edit, original, QUERY, recipe, None)) for original in originals) / len(SEEDS)
        for method, recipe in methods.items()
    }
    costs[f"gradient in float32 at 1024 px, {PAPER_STEPS} steps"] = PAPER_STEPS * _plain_step(drawer, originals[0])
    header("method", "seconds a picture", "x balanced")
    for method, cost in costs.items():
        row(method, cost, cost / costs["balanced"])


def _plain_step(drawer: EditDrawer, original: Unedited) -> float:
    editor, (text,) = drawer.editor, drawer.texts.vectors([drawer.editor.prompt(QUERY)])
    code = editor.edit(original.code, QUERY, Recipe(), 0)
    loss = debiasing_loss(
        drawer.networks, editor.render(original.code), editor.render(code), original.face, text, Recipe()
    )
    code.requires_grad_()
    return min(seconds(lambda: torch.autograd.grad(loss(editor.render(code)), code)) for _ in range(TIMED_STEPS))
