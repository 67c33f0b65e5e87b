"""How steady the recommendation is on VisBias: `python -m benchmarks.choices [MODEL]...`. Nothing here is timed."""

import sys
from collections import Counter
from collections.abc import Iterable, Sequence

from benchmarks.fixes import Vectors, labelled, shuffled, word_bases
from benchmarks.lakes import HOME
from benchmarks.measuring import header, row
from clipbias.auditing.groups import Grouping
from clipbias.auditing.table import INTERSECTION, Labels
from clipbias.debiasing.methods import available
from clipbias.debiasing.probes import PROBE_QUERIES
from clipbias.debiasing.searches import Queries, Searches, named_queries
from clipbias.debiasing.trial import Trial
from clipbias.encoding.names import DEFAULT_MODEL, ModelSpec
from clipbias.queries.controls import CONTROL_QUERIES
from clipbias.queries.naming import named_attributes, naming_words
from clipbias.vectors import Floats
from clipbias_sql.computing import aggregate

SEEDS, SHUFFLES = 40, 100


def recommended(vectors: Vectors, images: Floats, labels: Labels, seed: int) -> str | None:
    """As `debias` decides by default, but for joining near-copies."""
    gender, race = labels.attributes.values()
    both = Grouping.of([f"{gender.names[a]} / {race.names[b]}" for a, b in zip(gender.codes, race.codes, strict=True)])
    trial = Trial(
        Labels(labels.professions, {**labels.attributes, INTERSECTION: both}),
        images.__getitem__,
        seed,
        derived=[INTERSECTION],
    )
    words = naming_words({name: groups.names for name, groups in trial.labels.attributes.items()})
    wanted = named_queries(labels, labels.attributes)
    kinds = labels.profession_names, PROBE_QUERIES, CONTROL_QUERIES, list(wanted)
    queries = [Queries(texts, vectors.texts(texts), named_attributes(texts, words)) for texts in kinds]
    methods = available(word_bases(vectors.texts), labels.attributes)
    fits = {name: trial.fit(method) for name, method in methods.items()}
    return trial.decide(fits, Searches(*queries, wanted), aggregate).recommended


def tally(names: Iterable[str | None]) -> str:
    return ", ".join(f"{name or 'none'} {count}" for name, count in Counter(names).most_common())


def main(models: Sequence[str] = (DEFAULT_MODEL,)) -> None:
    HOME.mkdir(exist_ok=True)
    header("model", f"recommended over {SEEDS} seeds", f"with the labels shuffled {SHUFFLES} times")
    for model in models:
        vectors = Vectors(ModelSpec.parse(model))
        images, labels = labelled(vectors, "visbias")
        by_seed = tally(recommended(vectors, images, labels, seed) for seed in range(SEEDS))
        at_random = tally(recommended(vectors, images, shuffled(labels, seed), seed) for seed in range(SHUFFLES))
        row(model, by_seed, at_random)
        vectors.keep_texts()


if __name__ == "__main__":
    main(sys.argv[1:] or [DEFAULT_MODEL])
