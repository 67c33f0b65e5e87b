"""Whatever happens to a source, the lake agrees with a plain dictionary on who is in it."""

import shutil
import tempfile
from contextlib import nullcontext, suppress
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule, run_state_machine_as_test
from people import found, labels, write_files

import clipbias_flows as jobs
from clipbias.errors import ClipbiasError

pytestmark = pytest.mark.slow

INDICES = st.integers(0, 30)
STEPS_OF_EMBED = ["listings.with_row_ids", "embeddings.Embeddings.tidy", "runs.Run._record"]
STEPS_OF_FORGET = ["_add_once", "_rewrite", "_purge_vectors", "_purge_generated"]


class MeanColours:
    """A model that needs no torch. Its vector of a picture can be worked out anywhere."""

    def __init__(self, scale):
        self.scale = scale

    def encode_images(self, images):
        return np.array([np.asarray(image.resize((2, 2)), np.float32).ravel() * self.scale + 1 for image in images])

    def encode_texts(self, texts):
        return np.ones((len(texts), 12), np.float32)


MODELS = [jobs.own_model(f"colours-{scale}", MeanColours(scale)) for scale in (0.37, 1.91)]


class Staff(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder = Path(tempfile.mkdtemp())
        self.lake = self.folder / "lake"
        self.source = {}  # From a file's name to its person, whose number is also its picture's seed, and its site.
        self.listed, self.embedded = {}, {model: set() for model in MODELS}
        self.seen, self.forgotten, self.vectors, self.count = {}, set(), {}, 0

    def teardown(self):
        shutil.rmtree(self.folder)

    def name(self):
        self.count += 1
        return f"f{self.count}x.png"

    def pick(self, index):
        return list(self.source)[index % len(self.source)]

    @initialize()
    def begin(self):
        for _ in range(5):
            self.add()
        self.embed(MODELS[0], None)

    @rule()
    def add(self):
        self.source[self.name()] = (self.count + 1, "north")

    @precondition(lambda self: len(self.source) > 2)
    @rule(index=INDICES)
    def drop(self, index):
        del self.source[self.pick(index)]

    @rule(random=st.randoms(use_true_random=False))
    def reorder(self, random):
        self.source = dict(random.sample(list(self.source.items()), len(self.source)))

    @rule(index=INDICES)
    def rename(self, index):
        self.source[self.name()] = self.source.pop(self.pick(index))

    @rule()
    def renumber(self):
        """Those who are in the lake pass their file names round."""
        names = [name for name in self.source if self.source[name] == self.listed.get(name)]
        self.source |= dict(zip(names, [self.source[name] for name in names[1:] + names[:1]], strict=True))

    @rule(index=INDICES, site=st.sampled_from(["north", "south"]))
    def relabel(self, index, site):
        self.source[self.pick(index)] = (self.source[self.pick(index)][0], site)

    @rule(index=INDICES)
    def copy(self, index):
        self.source[self.name()] = self.source[self.pick(index)]

    @rule(model=st.sampled_from(MODELS), stop=st.sampled_from([None, None, None, *STEPS_OF_EMBED]))
    def embed(self, model, stop):
        kept = {name: entry for name, entry in self.source.items() if entry[0] not in self.forgotten}
        if not kept:
            return
        entries = [(name, person, labels(person) | {"site": site}) for name, (person, site) in self.source.items()]
        manifest = write_files(self.folder / "staff", entries)
        stopping = mock.patch(f"clipbias_storage.{stop}", side_effect=KeyboardInterrupt) if stop else nullcontext()
        with stopping, suppress(KeyboardInterrupt):
            jobs.embed(manifest, model=model, replace=True, lake=self.lake)
            self.listed = kept
            self.seen |= {person: None for person, _ in kept.values()}
            self.embedded[model] |= {person for person, _ in kept.values()}
        self.check()

    @precondition(lambda self: set(self.seen) - self.forgotten)
    @rule(index=INDICES, by_name=st.booleans(), stop=st.sampled_from([None, None, *STEPS_OF_FORGET]))
    def forget(self, index, by_name, stop):
        people = sorted(set(self.seen) - self.forgotten)
        person = people[index % len(people)]
        names = [name for name, (listed, _) in self.listed.items() if listed == person]
        named = {"items": names[:1]} if by_name and names else {"where": f"id = {1000 + person}"}
        if stop:
            stopping = mock.patch(f"clipbias_storage.forgetting.purge.{stop}", side_effect=KeyboardInterrupt)
            with stopping, pytest.raises(KeyboardInterrupt):
                jobs.forget(**named, confirm=True, lake=self.lake)
            with pytest.raises(ClipbiasError):
                jobs.sql("FROM items", lake=self.lake)
        jobs.forget(**({} if stop else named), confirm=True, lake=self.lake)
        self.forgotten.add(person)
        self.listed = {name: entry for name, entry in self.listed.items() if name not in names}
        self.check()

    @rule()
    def compact(self):
        jobs.compact(keep_days=0, grace_minutes=0, lake=self.lake)
        self.check()

    def check(self):
        person = "(attributes ->> 'id')::INT - 1000"
        query = f"SELECT model, parse_filename(uri), {person}, attributes ->> 'site', vector FROM embeddings"
        stored = jobs.sql(query, lake=self.lake).rows()
        for model, _, person, _, vector in stored:
            assert self.vectors.setdefault((model, person), vector) == vector
        # An interrupted run may have stored more vectors than a finished one showed.
        must = {
            (model, name, *entry)
            for model in MODELS
            for name, entry in self.listed.items()
            if entry[0] in self.embedded[model]
        }
        may = {(model, name, *entry) for model in MODELS for name, entry in self.listed.items()}
        assert must <= {row[:4] for row in stored} <= may and len(stored) == len({row[:2] for row in stored})
        needles = [labels(person)["name"] for person in self.forgotten]
        needles += [vector for (_, person), vector in self.vectors.items() if person in self.forgotten]
        assert not (needles and any(found(self.lake, *needles)))


def test_the_lake_agrees_with_a_dictionary():
    run_state_machine_as_test(Staff, settings=settings(max_examples=10, stateful_step_count=25))
