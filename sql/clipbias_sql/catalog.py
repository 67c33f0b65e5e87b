"""The .sql files as relations: how each is defined, what it reads, and what it and its columns mean."""

import re
import tomllib
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from graphlib import TopologicalSorter
from pathlib import Path

_FOLDER = Path(__file__).parent
_ENDS = {"low": "lower", "high": "upper"}


@dataclass(frozen=True)
class Relation:
    name: str
    statement: str
    comment: str
    words: frozenset[str]
    """Every name in its definition."""
    meanings: tuple[tuple[str, str], ...]
    """From comment lines like `-- column: What it means.`"""


def view_names() -> list[str]:
    return sorted(path.stem for path in _FOLDER.glob("marts/*.sql"))


def words_of(sql: str) -> frozenset[str]:
    return frozenset(re.findall(r"\w+", sql.lower()))


@cache
def relations() -> dict[str, Relation]:
    """Views and macros by name. A file of macros stands under the name of each."""
    found: dict[str, Relation] = {}
    for path in sorted(_FOLDER.glob("*/*.sql")):
        body = path.read_text(encoding="utf-8")
        comment = " ".join(re.findall(r"^-- (?![a-z0-9_]+: )(.*)", body, re.MULTILINE))
        meanings = tuple(re.findall(r"^-- ([a-z0-9_]+): (.*)", body, re.MULTILINE))
        macros = re.findall(r"CREATE MACRO (\w+)", body)
        statement = body if macros else f"CREATE VIEW {path.stem} AS\n{body}"
        relation = Relation(path.stem, statement, comment, words_of(re.sub(r"--.*", "", body)), meanings)
        found |= dict.fromkeys(macros or [path.stem], relation)
    return found


def needed_for(names: Iterable[str]) -> list[Relation]:
    """The relations among `names` and all that they read, each after those that it reads."""
    known, needs = relations(), dict[Relation, set[Relation]]()
    waiting = [known[name] for name in sorted(names) if name in known]
    while waiting:
        if (relation := waiting.pop()) not in needs:
            needs[relation] = {known[word] for word in relation.words if word in known} - {relation}
            waiting += needs[relation]
    return list(TopologicalSorter(needs).static_order())


def column_comment(view: str, column: str) -> str:
    meanings = _meanings()["shared"] | _meanings().get(view, {}) | dict(relations()[view].meanings)
    if column in meanings:
        return meanings[column]
    figure, _, end = column.rpartition("_")
    return f"The {_ENDS[end]} end of the 95% interval of {figure}."


def comment_statements(kind: str, view: str, columns: Iterable[str], prefix: str = "") -> str:
    """For the view, or for a table that is a copy of it."""
    comments = {f"{kind} {prefix}{view}": relations()[view].comment}
    comments |= {f'COLUMN {prefix}{view}."{column}"': column_comment(view, column) for column in columns}
    return "".join(f"COMMENT ON {target} IS $${text}$$;" for target, text in comments.items())


@cache
def _meanings() -> dict[str, dict[str, str]]:
    files = sorted(_FOLDER.glob("columns/*.toml"))
    return tomllib.loads("\n".join(path.read_text(encoding="utf-8") for path in files))
