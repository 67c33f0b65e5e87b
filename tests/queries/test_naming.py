import csv
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from clipbias.queries.controls import CONTROL_QUERIES
from clipbias.queries.naming import named_attributes, naming_words, spelling

WORDS = naming_words({"gender": ["f", "m"], "race": ["me", "a", "sámi", "torres strait"], "glasses": ["yes", "no"]})


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("a nurse near me", ""),
        ("human resources manager", ""),
        ("FEMALE nurse", "gender"),
        ("businesswomen", "gender"),
        ("women's team", "gender"),
        ("black dog", "race"),
        ("Middle-Eastern doctor", "race"),
        ("middle manager", ""),
        ("latina entrepreneur", "gender race"),
        ("Sámi herder", "race"),
        ("torres_strait dancers", "race"),
        ("man in glasses", "gender glasses"),
        ("", ""),
    ],
)
def test_what_a_query_names(text, named):
    assert named_attributes([text], WORDS) == [set(named.split())]


def test_an_attribute_is_known_by_the_words_of_its_name():
    words = naming_words({"sex": [], "skin_tone": ["dark"], "race": ["sámi"], "gender": [], "gender_race": []})
    assert named_attributes(["waitress", "sámi", "dark room"], words) == [
        {"sex", "gender", "gender_race"},
        {"race", "gender_race"},
        {"skin_tone"},
    ]
    assert "skin_tone" in named_attributes(["black woman"], words)[0]


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.text(max_size=20), st.sampled_from(WORDS["gender"] + WORDS["race"]), st.text(max_size=20))
def test_a_word_names_its_attribute_wherever_it_stands(before, word, after):
    assert word == spelling(word)
    alone, within = named_attributes([word, f"{before} {word}, {after}"], json.loads(json.dumps(WORDS)))
    assert alone and alone <= within


def test_controls_are_many_and_name_nothing():
    words = naming_words(dict.fromkeys(("gender", "race", "age", "religion", "disability"), ()))
    assert len(set(CONTROL_QUERIES)) == len(CONTROL_QUERIES) >= 150
    assert not any(named_attributes(CONTROL_QUERIES, words))


def test_the_lists_know_fairfaces_groups_and_pass_over_pacss_classes(shared):
    """Neither played a part in writing them."""
    words = naming_words({"gender": [], "race": []})
    with (shared / "data/formats/fairface_label_val.csv").open(encoding="utf-8-sig") as file:
        labels = list(csv.DictReader(file))
    for attribute in words:
        queries = {f"{row[attribute]} doctor" for row in labels}
        assert len(queries) > 1 and all(attribute in named for named in named_attributes(queries, words))
    things = [f"{folder.parent.name} of a {folder.name}" for folder in (shared / "data/pacs").glob("*/*")]
    assert len(things) == 28 and not any(named_attributes(things, words))
