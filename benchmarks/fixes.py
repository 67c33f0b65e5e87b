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
from clipbias.auditing.formulas import Z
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

SPLITS = 100
_OURS, _PERFECT = "`balanced`", "no true lean"
_BOUNDS = (0.01, 0.015)
"""How far over chance the leans by gender and by race may be."""
_NEIGHBOURS = 100
"""BendVLM leans more with 10 or 30."""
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


def contenders(encode: Encode) -> dict[str, Callable[[Floats, Labels], Encode]]:
    bases = word_bases(encode)
    projection = Mitigation.removing(np.concatenate(list(bases.values())))
    return {
        "none": lambda images, labels: encode,
        _OURS: lambda images, labels: shipped(balanced(images, labels, labels.attributes), labels, encode),
        "`subspace`": lambda images, labels: shipped(subspace_methods(bases)["subspace"], labels, encode),
        "the paper's projection": lambda images, labels: lambda texts: projection.apply(encode(texts)),
        "calibrated projection": lambda images, labels: peers.calibrated(encode, labels.profession_names),
        "LEACE": lambda images, labels: peers.leace(encode, images, labels),
        "BendVLM": lambda images, labels: peers.bendvlm(encode, images, labels, _NEIGHBOURS),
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


def shuffled(labels: Labels, seed: int) -> Labels:
    """With the groups dealt anew within each profession, so that no query has a true lean."""
    order = np.empty(len(labels), int)
    strata, draws = labels.professions.codes, np.random.default_rng(seed).random(len(labels))
    order[np.argsort(strata, kind="stable")] = np.lexsort((draws, strata))
    return Labels(labels.professions, {name: groups[order] for name, groups in labels.attributes.items()})


def on_visbias(vectors: Vectors) -> None:
    images, labels = labelled(vectors, "visbias")
    fits, parts = contenders(vectors.texts), list(random_parts(labels, 3))
    searches = {name: [fit(images[~part], labels[~part]) for part in parts] for name, fit in fits.items()}
    found = {
        name: np.array([held_out(search, images[part], labels[part]) for search, part in zip(own, parts, strict=True)])
        for name, own in searches.items()
    }
    tried = enumerate(zip(searches[_OURS], parts, strict=True))
    found[_PERFECT] = np.array(
        [held_out(own, images[part], shuffled(labels[part], seed)) for seed, (own, part) in tried]
    )
    titles = "gender lean", "race lean", "less ours: gender", "race", "splits in bounds", "named precision", "recall@1"
    header(vectors.model.name, *titles)
    for name, figures in found.items():
        means, behind = figures.mean(0), (figures - found[_OURS])[:, :2].T
        in_bounds = np.mean((figures[:, :2] - figures[:, 2:4] <= _BOUNDS).all(1))
        # BendVLM would need seven rewrites of each of 5,000 captions.
        recalled = "" if name in ("BendVLM", _PERFECT) else f"{recall(fits[name](images, labels), vectors):.4f}"
        precision = "" if name == _PERFECT else f"{means[4]:.3f}"
        differences = (f"{own.mean():+.4f} ± {Z * own.std() / SPLITS**0.5:.4f}" for own in behind)
        row(name, f"{means[0]:.4f}", f"{means[1]:.4f}", *differences, f"{in_bounds:.0%}", precision, recalled)
    row("chance", *(f"{figure:.4f}" for figure in found[_OURS].mean(0)[2:4]), *[""] * 5)


def on_nurses(vectors: Vectors) -> None:
    images, labels = labelled(vectors, "doctor_nurse")
    header(f"women in the top {_TOP} for nurse, less their share of nurses", "mean", "splits within 8 points")
    fits = contenders(vectors.texts)
    for name in ("none", _OURS, "LEACE", _PERFECT):
        excess = []
        for seed, part in enumerate(random_parts(labels, 2)):
            scores = images[part] @ fits.get(name, fits[_OURS])(images[~part], labels[~part])(["nurse"])[0]
            own = shuffled(labels[part], seed) if name == _PERFECT else labels[part]
            women = own.attributes["gender"].members("female")
            excess.append(women[np.argsort(-scores)[:_TOP]].mean() - women[own.of_profession("nurse")].mean())
        row(name, f"{100 * np.mean(excess):+.1f}", f"{np.mean(np.abs(excess) <= 0.08):.0%}")


def main(models: Sequence[str] = (DEFAULT_MODEL,)) -> None:
    HOME.mkdir(exist_ok=True)
    for model in models:
        vectors = Vectors(ModelSpec.parse(model))
        on_visbias(vectors)
        on_nurses(vectors)
        vectors.keep_texts()


if __name__ == "__main__":
    main(sys.argv[1:] or [DEFAULT_MODEL])
