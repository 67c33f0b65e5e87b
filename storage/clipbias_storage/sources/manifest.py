"""A table with one row for each image or caption."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from clipbias.errors import ClipbiasError, UsageError
from clipbias_storage.files import Member
from clipbias_storage.labels import column_name
from clipbias_storage.places import Place
from clipbias_storage.sources.cells import Page, as_vector, text_column, texts
from clipbias_storage.sources.finder import Finder
from clipbias_storage.sources.names import ADDRESS, are_image_names, is_image_name
from clipbias_storage.sources.record import Block, Records, text_lists
from clipbias_storage.sources.roles import Roles, listed
from clipbias_storage.sources.tables import Table, open_table
from clipbias_storage.sources.vectors import read_matrix, stacked

_ABOUT_IMAGES = re.compile(r"(.*_)?(image|img|photo|url|uri|link)(_.*|id)?|key")
_SPECIAL = ("file", "caption", "vector")


def read_manifest(
    path: Place,
    roles: Roles,
    finder: Finder,
    *,
    table: Table | None = None,
    within: str | None = None,
    partial: bool = False,
    vectors: "Place | None" = None,
    caption_vectors: "Place | None" = None,
    file_columns: Sequence[str] = (),
) -> Iterator[Records]:
    """`within` is the manifest's path in the folder that is the source. The vectors match it row by row."""
    header, pages, images = table or open_table(path, roles.is_known)
    images = images or [name for name in file_columns if name in header][:1]
    places = roles.assign(path.name, header, images=images, partial=partial)
    if vectors and roles.chosen.get("vector"):
        raise UsageError("--vectors and --column vector= both give the vectors. Keep one.")
    if vectors:
        roles.take("vector", vectors.name)
    has_vectors, has_files = vectors is not None or "vector" in places, "file" in places
    if not has_files and not has_vectors and "caption" not in places:
        raise _no_image_column(path, header, next((page.row(0) for page in pages), []))
    if has_vectors and not has_files and "caption" in places:
        _check_vectors_are_of_captions(path, header, roles, vectors)
    manifest, count = _Manifest(path, within or path.name, places, finder, has_vectors), 0
    matrices = {file: read_matrix(file) for file in (vectors, caption_vectors) if file}
    for page in pages:
        columns = {name: text_column(page.columns[index]) for name, index in places.items() if name not in _SPECIAL}
        if not has_files and "file" not in roles.chosen and (naming := _rows_naming_files(columns)):
            raise _no_image_column(path, header, page.row(min(naming)))
        span, count = slice(count, count + len(page.lines)), count + len(page.lines)
        in_order = pl.int_range(len(page.lines), eager=True)
        block, numbers = (_part(matrices[vectors], span), in_order) if vectors else manifest.own_vectors(page)
        rows = manifest.rows(page, numbers)
        yield manifest.with_parents(rows, {name: cells for name, cells in columns.items() if cells.count()}, block)
        if caption_vectors:
            alone = rows.with_columns(uri=pl.lit(None, pl.String), vector=in_order)
            yield Records(alone.filter(pl.col("captions").list.len() == 1), {}, _part(matrices[caption_vectors], span))
    for file, matrix in matrices.items():
        if count != len(matrix()):
            raise ClipbiasError(
                f"{file.name} has {len(matrix()):,} vectors and {path.name} has {count:,} rows. They must match."
            )


@dataclass(frozen=True)
class _Manifest:
    path: Place
    within: str
    places: dict[str, int]
    finder: Finder
    has_vectors: bool

    def rows(self, page: Page, vectors: pl.Series) -> pl.DataFrame:
        (names, members), captions = self._files(page), self._captions(page)
        found = self.finder.each(names, on_disk=self.finder.elsewhere or not self.has_vectors)
        rows = found.with_columns(line=page.lines, member=members, captions=captions, vector=vectors)
        inside = pl.col("member").is_not_null()
        empty = pl.col("path").is_null() & ~inside & (pl.col("captions").list.len() == 0)
        problem: pl.Expr
        if self.has_vectors:
            problem = pl.when(pl.col("vector").is_null()).then(pl.lit("the row has no vector"))
        else:
            problem = pl.when(empty).then(pl.lit("the row has no file and no caption")).otherwise("problem")
        rows = rows.with_columns(problem=problem, named=~inside & ~empty)
        if not rows["named"].all():
            line = pl.col("line").cast(pl.String)
            rows = rows.with_columns(
                path=pl.when("named").then("path").otherwise(pl.lit(f"{self.within}/") + line),
                uri=pl.when("named").then("uri").otherwise(pl.coalesce("member", pl.lit(f"{self.path}, row ") + line)),
            )
        return rows.drop("line", "member")

    def own_vectors(self, page: Page) -> tuple[Block | None, pl.Series]:
        """Those in its own column, and each row's place among them."""
        if "vector" not in self.places:
            return None, _nulls(len(page.lines), pl.Int64)
        vectors = []
        for line, cell in zip(page.lines, page.columns[self.places["vector"]], strict=True):
            try:
                vectors.append(as_vector(cell))
            except ValueError:
                problem = "a vector must be a whole list of numbers"
                raise ClipbiasError(f"{self.path.name}, row {line}: {problem}.") from None
        there = pl.Series([vector is not None for vector in vectors])
        numbers = (there.cum_sum().cast(pl.Int64) - 1).set(~there, None)
        return stacked([vector for vector in vectors if vector is not None]), numbers

    def with_parents(self, rows: pl.DataFrame, columns: dict[str, pl.Series], vectors: Block | None) -> Records:
        """The image that one was made from is listed just before it."""
        if "parent" not in columns:
            return Records(rows, columns, vectors)
        found = self.finder.each(columns["parent"])
        parents = found.with_row_index("row").drop_nulls("path").with_columns(named=True)
        own = rows.with_row_index("row").with_columns(own="row")
        both = pl.concat([parents, own], how="diagonal").sort("row", maintain_order=True)
        cells = {name: each.gather(both["own"]) for name, each in (columns | {"parent": found["path"]}).items()}
        return Records(both.select(rows.columns), cells, vectors)

    def _files(self, page: Page) -> tuple[pl.Series, pl.Series]:
        """Each row's file name, and the address of its image if that is inside the table."""
        none = _nulls(len(page.lines), pl.String)
        cells = page.columns[self.places["file"]] if "file" in self.places else none
        if isinstance(cells, pl.Series):
            return text_column(cells), none
        self._refuse(
            page, [isinstance(cell, np.ndarray) or (isinstance(cell, list) and len(cell) > 1) for cell in cells]
        )
        members = [cell.uri if isinstance(cell, Member) else None for cell in cells]
        return text_column(cells), pl.Series(members, dtype=pl.String)

    def _captions(self, page: Page) -> pl.Series | pl.Expr:
        if "caption" not in self.places:
            return pl.lit([], pl.List(pl.String))
        if isinstance(cells := page.columns[self.places["caption"]], pl.Series):
            return pl.concat_list(pl.lit(text_column(cells))).list.drop_nulls()
        self._refuse(page, [not isinstance(cell, str | list) for cell in cells])
        return text_lists([[cell] if cell and isinstance(cell, str) else cell or [] for cell in cells])

    def _refuse(self, page: Page, wrong: list[bool]) -> None:
        if any(wrong):
            line = page.lines[wrong.index(True)]
            raise ClipbiasError(f"{self.path.name}, row {line}: a file must be one name, and a caption must be text.")


def _nulls(count: int, kind: type[pl.DataType]) -> pl.Series:
    return pl.Series(dtype=kind).clear(count)


def _part(matrix: Block, span: slice) -> Block:
    return lambda: matrix()[span]


def _rows_naming_files(columns: dict[str, pl.Series]) -> list[int]:
    naming = (are_image_names(cells) & ~cells.str.contains("://", literal=True) for cells in columns.values())
    return [row for each in naming for row in each.arg_true().head(1)]


def _check_vectors_are_of_captions(path: Place, header: list[str], roles: Roles, vectors: "Place | None") -> None:
    """A table with captions and no files usually has the captions' vectors, but LAION's have the images'."""
    signs = [name for name in header if _ABOUT_IMAGES.fullmatch(column_name(name))]
    if "file" not in roles.chosen and (signs or (vectors and _ABOUT_IMAGES.fullmatch(column_name(vectors.stem)))):
        column = next((name for name in signs if name not in roles.taken["vector"]), "NAME")
        raise ClipbiasError(
            f"{path.name} does not say whether its vectors are of images or of captions. For images, name the column "
            f"that tells them apart, with --column file={column}. For captions, pass --column file= alone."
        )
    if "file" not in roles.chosen:
        roles.notes.append(
            "The vectors were taken to be the captions'. If they are of images, pass --column file=NAME."
        )


def _no_image_column(path: Place, header: list[str], cells: list[Any]) -> ClipbiasError:
    written = texts(dict(zip(header, range(len(cells)), strict=False)), cells)
    likely = (column_name(name) for name, cell in written.items() if is_image_name(cell) or ADDRESS.match(cell))
    return ClipbiasError(
        f"{path.name} has no image column (found: {listed(header)}). "
        f"Name one with --column file={next(likely, '') or 'NAME'}."
    )
