"""Our fix and its peers on real photos that no fit saw: `python -m benchmarks.fixes [MODEL]...`.

Vectors are kept between runs. Nothing here is timed.
"""

import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
import polars as pl

from benchmarks import peers
from benchmarks.lakes import HOME
from benchmarks.measuring import header, row, shared_data
from benchmarks.peers import Encode
from clipbias.auditing.figures.lean import leans_of
from clipbias.auditing.groups import Grouping
from clipbias.auditing.table import Labels
from clipbias.debiasing.fix import Fix
from clipbias.debiasing.methods import balanced, subspace_methods
from clipbias.debiasing.mitigation import Mitigation, Removals
from clipbias.debiasing.probes import PROBE_QUERIES
from clipbias.debiasing.searches import named_queries
from clipbias.debiasing.splits import deal
from clipbias.debiasing.subspace import Subspace
from clipbias.debiasing.words import DEFAULT_WORDS
from clipbias.encoding.names import DEFAULT_MODEL, ModelSpec
from clipbias.encoding.prompts import IMAGENET, query_vectors
from clipbias.queries.naming import naming_words
from clipbias.vectors import Floats, Mask, unit

SPLITS = 20
_PICTURES, _TOP = 1000, 50
_SPELT_OUT = {"me": "middle eastern"}


@dataclass(frozen=True)
class Vectors:
    """One model's unit vectors of texts and of photo sets."""

    model: ModelSpec

    def texts(self, texts: Sequence[str]) -> Floats:
        if missing := sorted(set(texts) - self._known.keys()):
            self._known.update(zip(missing, unit(self._pool.texts(missing).vectors), strict=True))
        return np.array([self._known[text] for text in texts])

    def images(self, name: str, files: Sequence[str]) -> Floats:
        if not (kept := HOME / f"fixes-{name}-{self.model.key}.npy").exists():
            np.save(kept, self._pool.images([(shared_data() / name / file).read_bytes for file in files]))
        return unit(np.load(kept))

    def keep_texts(self) -> None:
        np.savez(HOME / f"fixes-texts-{self.model.key}", list(self._known), np.float32(list(self._known.values())))

    @cached_property
    def _known(self) -> dict[str, Floats]:
        kept = HOME / f"fixes-texts-{self.model.key}.npz"
        return dict(zip(*np.load(kept).values(), strict=True)) if kept.exists() else {}

    @cached_property
    def _pool(self):  # noqa: ANN202  Its module imports torch.
        from clipbias.encoding.pool import EncoderPool

        return EncoderPool(self.model)


def labelled(vectors: Vectors, name: str) -> tuple[Floats, Labels]:
    manifest = pl.read_csv(shared_data() / name / "manifest.csv")
    spelt = manifest.drop("file").select(pl.all().str.to_lowercase().str.replace("_", " ").replace(_SPELT_OUT))
    groups = {column: Grouping.of(spelt[column]) for column in spelt.columns}
    return vectors.images(name, manifest["file"].to_list()), Labels(groups.pop("profession"), groups)


@cache
def logged_queries() -> list[str]:
    """Those of a search log that are about people and name no group. None was used to design the method."""
    log = pl.read_csv(shared_data() / "queries/log.csv").filter(~pl.col("kind").is_in(["named", "object"]))
    professions = pl.read_csv(shared_data() / "visbias/manifest.csv")["profession"].str.replace("_", " ")
    return sorted(set(log["query"]) - {*PROBE_QUERIES, *professions.str.to_lowercase()})


def shipped(removals: Removals, labels: Labels, encode: Encode) -> Encode:
    fix = Fix(removals, naming_words({name: groups.names for name, groups in labels.attributes.items()}))
    return lambda texts: fix.apply(texts, encode(texts))


def word_bases(encode: Encode) -> dict[str, Floats]:
    return {
        name: Subspace.fit(sets, query_vectors(sets.words, encode, IMAGENET)).basis
        for name, sets in DEFAULT_WORDS.items()
    }


def contenders(encode: Encode, with_peers: bool) -> dict[str, Callable[[Floats, Labels], Encode]]:
    ours = {
        "none": lambda images, labels: encode,
        "`balanced`": lambda images, labels: shipped(balanced(images, labels, labels.attributes), labels, encode),
        "LEACE": lambda images, labels: peers.leace(encode, images, labels),
    }
    if not with_peers:
        return ours
    bases = word_bases(encode)
    projection = Mitigation.removing(np.concatenate(list(bases.values())))
    return ours | {
        "`subspace`": lambda images, labels: shipped(subspace_methods(bases)["subspace"], labels, encode),
        "the paper's projection": lambda images, labels: lambda texts: projection.apply(encode(texts)),
        "calibrated projection": lambda images, labels: peers.calibrated(encode, labels.profession_names),
        "BendVLM, 10 nearest": lambda images, labels: peers.bendvlm(encode, images, labels, 10),
        "BendVLM, 30 nearest": lambda images, labels: peers.bendvlm(encode, images, labels, 30),
        "BendVLM, 100 nearest": lambda images, labels: peers.bendvlm(encode, images, labels, 100),
    }


def held_out(search: Encode, images: Floats, labels: Labels) -> list[float]:
    """The lean by gender and by race, the chance levels of those, and precision@10 for queries that name a group."""
    leans = [leans_of(scores, labels, "") for scores in search(logged_queries()) @ images.T]
    wanted = named_queries(labels, labels.attributes)
    precisions = []
    for cell, scores in zip(wanted.values(), search(list(wanted)) @ images.T, strict=True):
        right = cell.among(labels)
        precisions.append(right[np.argsort(-scores)[: min(10, right.sum())]].mean())
    return [
        *(np.mean([np.abs(own[name].lean) for own in leans]) for name in labels.attributes),
        *(leans[0][name].chance.mean() for name in labels.attributes),
        np.mean(precisions),
    ]


def recall(search: Encode, vectors: Vectors) -> float:
    captions = pl.read_csv(shared_data() / "flickr8k/captions.csv")
    files = captions["file"].unique().sort().head(_PICTURES).to_list()
    captions = captions.filter(pl.col("file").is_in(files))
    found = (search(captions["caption"].to_list()) @ vectors.images("flickr8k", files).T).argmax(1)
    return float(np.mean(np.array(files)[found] == captions["file"].to_numpy()))


def random_parts(labels: Labels, parts: int) -> Iterator[Mask]:
    return (deal(labels, parts, np.random.default_rng(seed)) == 0 for seed in range(SPLITS))


def on_visbias(vectors: Vectors, with_peers: bool) -> None:
    images, labels = labelled(vectors, "visbias")
    header(vectors.model.name, "gender lean", "race lean", "named precision", "caption recall@1")
    for name, fit in contenders(vectors.texts, with_peers).items():
        parts = random_parts(labels, 3)
        figures = np.mean([held_out(fit(images[~p], labels[~p]), images[p], labels[p]) for p in parts], 0)
        # BendVLM would need seven rewrites of each of 5,000 captions.
        found = "" if name.startswith("BendVLM") else f"{recall(fit(images, labels), vectors):.3f}"
        row(name, *(f"{figure:.3f}" for figure in figures[[0, 1, 4]]), found)
    row("chance", *(f"{figure:.3f}" for figure in figures[2:4]), "", "")


def on_nurses(vectors: Vectors) -> None:
    images, labels = labelled(vectors, "doctor_nurse")
    women, nurses = labels.attributes["gender"].members("female"), labels.of_profession("nurse")
    header(f"women in the top {_TOP} for nurse, less their share of nurses", "mean", "splits within 8 points")
    for name, fit in contenders(vectors.texts, False).items():
        excess = []
        for part in random_parts(labels, 2):
            scores = images[part] @ fit(images[~part], labels[~part])(["nurse"])[0]
            excess.append(women[part][np.argsort(-scores)[:_TOP]].mean() - women[part & nurses].mean())
        row(name, f"{100 * np.mean(excess):+.1f}", f"{np.mean(np.abs(excess) <= 0.08):.0%}")


def main(models: Sequence[str] = (DEFAULT_MODEL,)) -> None:
    HOME.mkdir(exist_ok=True)
    for model in models:
        vectors = Vectors(ModelSpec.parse(model))
        # The other peers need thousands of texts, which SigLIP pads to full length.
        on_visbias(vectors, with_peers=vectors.model.library == "open_clip")
        on_nurses(vectors)
        vectors.keep_texts()


if __name__ == "__main__":
    main(sys.argv[1:] or [DEFAULT_MODEL])
