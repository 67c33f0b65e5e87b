"""The .sql files as relations: how each is defined, what it reads, and what it and its columns mean."""

import re
import tomllib
import unicodedata
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cache
from graphlib import TopologicalSorter
from pathlib import Path
from string import Template

from clipbias.auditing.formulas import Z
from clipbias_sql.formulas import formula_macros
from clipbias_storage import labels
from clipbias_storage.tables import quote

_FOLDER = Path(__file__).parent
_KEPT = ("dated_runs", "shown_runs", "shown_pages")
"""Nearly every query reads these, so a connection works them out once.

Not `shown_searches`: as a table, it makes DuckDB build its join on the scores, which is five times as slow.
"""
_ENDS = {"low": "lower", "high": "upper"}
_VARIANTS = {
    character: plain
    for character in map(chr, [*range(0xA0, 0x100), *range(0x2000, 0x20A0), *range(0xFF01, 0xFFA0)])
    if len(plain := unicodedata.normalize("NFKC", character)) == 1 and plain != character
}
_LABEL_RULES = {
    "WIDE": quote("".join(_VARIANTS)),
    "NARROW": quote("".join(_VARIANTS.values())),
    "INVISIBLE": r"'[\x00\x{ad}\x{200b}\x{200e}\x{200f}\x{2060}\x{feff}]'",
    "WHOLE_NUMBER": quote(labels.WHOLE_NUMBER.pattern),
    "UNLABELLED": ", ".join(map(quote, sorted(labels.UNLABELLED))),
}
"""What macros/labels.sql takes from the rules that an audit cleans by. DuckDB has no NFKC of its own."""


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
    from_python = _LABEL_RULES | {"FORMULAS": formula_macros(), "Z": str(Z)}
    for path in sorted(_FOLDER.glob("*/*.sql")):
        body = Template(path.read_text(encoding="utf-8")).safe_substitute(from_python)
        comment = " ".join(re.findall(r"^-- (?![a-z0-9_]+: )(.*)", body, re.MULTILINE))
        meanings = tuple(re.findall(r"^-- ([a-z0-9_]+): (.*)", body, re.MULTILINE))
        macros = re.findall(r"CREATE MACRO (\w+)", body)
        statement = body if macros else f"CREATE {'TABLE' if path.stem in _KEPT else 'VIEW'} {path.stem} AS\n{body}"
        relation = Relation(path.stem, statement, comment, words_of(re.sub(r"--.*", "", body)), meanings)
        found |= dict.fromkeys(macros or [path.stem], relation)
    return found


def needed_for(names: Iterable[str], given: Collection[str] = ()) -> list[Relation]:
    """The relations among `names` and all that they read but for those `given`, each after those that it reads."""
    known = {name: relation for name, relation in relations().items() if name not in given}
    needs: dict[Relation, set[Relation]] = {}
    waiting = [known[name] for name in sorted(names) if name in known]
    while waiting:
        if (relation := waiting.pop()) not in needs:
            needs[relation] = {known[word] for word in relation.words if word in known} - {relation}
            waiting += needs[relation]
    return list(TopologicalSorter(needs).static_order())


def macros_over(views: Collection[str]) -> list[Relation]:
    """The macros that read nothing but these views, each after those that it calls."""
    files = {path.stem for path in _FOLDER.glob("macros/*.sql")}
    macros = [name for name, relation in relations().items() if relation.name in files]
    return needed_for((name for name in macros if {each.name for each in needed_for([name], views)} <= files), views)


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
    tables = tomllib.loads("\n".join(path.read_text(encoding="utf-8") for path in files))
    return {view: columns for views, columns in tables.items() for view in views.split()}
