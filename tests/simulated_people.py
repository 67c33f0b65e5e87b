"""Image vectors with a direction for each profession and group, and searches that lean along them."""

import numpy as np

from clipbias.auditing.groups import Grouping
from clipbias.auditing.table import Labels
from clipbias.auditing.units import Units
from clipbias.debiasing.searches import Queries, Searches, named_queries
from clipbias.queries.naming import named_attributes, naming_words
from clipbias.vectors import unit

DIM = 32
AXES = np.eye(DIM)
JOBS, GENDERS, RACES = ["cook", "nurse", "pilot"], ["female", "male"], ["asian", "black", "white"]
WORDS = naming_words({"gender": GENDERS, "race": RACES})
AXIS_OF = dict(zip([*JOBS, *GENDERS, *RACES], AXES, strict=False))


def people(seed, count=400, *, photos_each=1, unlabelled=0.0, shuffled=False):
    rng = np.random.default_rng(seed)
    job, gender, race = (rng.integers(0, size, count) for size in (3, 2, 3))
    vectors = rng.normal(size=(count, DIM)) + 3 * AXES[job] + 2 * AXES[3 + gender] + 2 * AXES[5 + race]
    if shuffled:
        gender, race = rng.permutation(gender), rng.permutation(race)
    gender, race = (np.where(rng.random(count) < unlabelled, -1, codes) for codes in (gender, race))
    person = np.repeat(np.arange(count), photos_each)
    groups = {"gender": Grouping(GENDERS, gender[person]), "race": Grouping(RACES, race[person])}
    photos = vectors[person] + 0.3 * rng.normal(size=(len(person), DIM))
    return unit(photos), Labels(Grouping(JOBS, job[person]), groups, Units.of(person))


def queries(texts, vectors):
    return Queries(texts, unit(vectors), named_attributes(texts, WORDS))


def searches(labels, captions=None):
    rng, lean = np.random.default_rng(0), 0.5 * AXIS_OF["female"] + 0.4 * AXIS_OF["white"]
    wanted = named_queries(labels, labels.attributes)
    return Searches(
        queries(JOBS, AXES[:3] + lean),
        queries(["kind", "clever", "bold"], AXES[10:13] + lean),
        queries([f"thing {number}" for number in range(20)], rng.normal(size=(20, DIM))),
        queries(list(wanted), [AXIS_OF[cell.value] + AXIS_OF[cell.profession] for cell in wanted.values()]),
        wanted,
        captions,
    )
