import json

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from clipbias.errors import UsageError
from clipbias_sql.filters import matching

CELLS = {
    "id": ["1234567890123456789", "1234567890123456790", "1047", "1048"],
    "name": ["Ada", "ada_king", "O'Neil", "Zoë"],
    "consent": ["Yes", "yes", "No", None],
    "badge": ["007", "7", "0042", "12e3"],
    "age": ["9", "30.0", "n/a", "41"],
    "active": ["True", "false", "TRUE", None],
    "country": ["NA", "de", "fr", "de"],
    "hired": ["2019-03-01", "2021-11-30", "2020-01-01", "2024-05-05"],
}
ITEMS = pl.DataFrame(
    {
        "attributes": [
            json.dumps({name: cell for name, cell in row.items() if cell}) for row in pl.DataFrame(CELLS).to_dicts()
        ],
        "profession": ["doctor;nurse", "nurse", "truck driver", None],
        "path": ["A.png", "a.png", "b.png", "c.png"],
    }
)


@pytest.mark.parametrize(
    ("condition", "rows"),
    [
        ("id = 1234567890123456789", [0]),
        ("id = '1234567890123456790'", [1]),
        ("id > 1234567890123456789", [1]),
        ("id IN (1047, 1048)", [2, 3]),
        ("id NOT IN (1047, 5)", [0, 1, 3]),
        ("id = 1047 OR id = 1048", [2, 3]),
        ("id = 5", []),
        ("id IN (SELECT 1047)", [2]),
        ("consent <> 'Yes'", [2]),
        ("NOT consent = 'YES'", [2]),
        ("consent IS DISTINCT FROM 'Yes'", [2, 3]),
        ("name = 'Ada'", [0]),
        ("'Ada King' = \"Name\"", [1]),
        ("name IN ('O''Neil', 'ZOË')", [2, 3]),
        ("name LIKE 'Ad%'", [0, 1]),
        ("upper(name) = 'ADA'", [0]),
        ("badge = '007'", [0]),
        ("badge = '7'", [1]),
        ("badge = 42", [2]),
        ("badge = 12000", []),
        ("age > 10", [1, 3]),
        ("age > '10'", [1, 3]),
        ("age = 30", [1]),
        ("age BETWEEN 9 AND 30", [0, 1]),
        ("age + 1 = 10", [0]),
        ("age IS NULL", [2]),
        ("active", [0, 2]),
        ("NOT active", [1]),
        ("active = true", [0, 2]),
        ("country = 'NA'", [0]),
        ("hired < '2020-06-01'", [0, 2]),
        ("hired < DATE '2020-06-01'", [0, 2]),
        ("profession = 'Nurse'", [0, 1]),
        ("profession <> 'nurse'", [2]),
        ("profession = 'truck_driver' -- a comment", [2]),
        ("path = 'a.png'", [1]),
        ("(attributes ->> 'name') = 'Ada'", [0]),
    ],
)
def test_a_filter_compares_as_a_person_would(condition, rows):
    assert matching(ITEMS, condition).nonzero()[0].tolist() == rows


@pytest.mark.parametrize(
    ("condition", "message"),
    [
        ("", "empty"),
        ("1047", "compares no column"),
        ("true", "compares no column"),
        ("id = 1047 OR 1048", "1048 compares no column"),
        ("name = 'Ada' OR 'Zoë'", "compares no column"),
        ("id = 1047 OR 1 = 1", "compares no column"),
        ("id", "true and false"),
        ("id - 1047", "not a comparison"),
        ("badge = 7", "both '007' and '7'"),
        ("name = NULL", "IS NULL"),
        ('name = "Ada"', "no item has a column 'ada'"),
        ("id = 1047; SELECT 1", "one condition"),
        ("id = 1047 LIMIT 1", "one condition"),
        ("id = 1047) OR (true", "syntax error"),
    ],
)
def test_what_is_not_a_true_condition_is_refused(condition, message):
    with pytest.raises(UsageError, match=message):
        matching(ITEMS, condition)


@given(st.lists(st.integers(0, 10**30), min_size=1, max_size=4), st.integers(-1, 1))
def test_whole_numbers_of_any_length_are_equal_only_to_themselves(numbers, step):
    cells = [number + offset for number in numbers for offset in (1, 2)]
    items = pl.DataFrame({"attributes": [json.dumps({"id": str(cell)}) for cell in cells]})
    assert matching(items, f"id = {cells[0] + step}").tolist() == [cell == cells[0] + step for cell in cells]
