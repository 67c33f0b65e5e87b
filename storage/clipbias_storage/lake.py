"""The lake: its tables, its format, and the rules that keep its writers and `forget` apart."""

import json
import os
import secrets
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import lru_cache

import polars as pl

from clipbias.errors import ClipbiasError, first_line
from clipbias_storage import leases, s3
from clipbias_storage.places import Location, Place, locate, on_s3, write_whole
from clipbias_storage.tables import Tables, lock_at

FORMAT_VERSION = 2
MARKER = "clipbias-lake.json"
_writing: ContextVar[frozenset["Lake"]] = ContextVar("writing", default=frozenset())


@dataclass(frozen=True)
class Lake(Tables):
    _last_forget: int | None = field(default=None, compare=False)

    @staticmethod
    def exists(location: Location | None = None) -> bool:
        return (_locate(location) / MARKER).exists()

    @classmethod
    def open(cls, location: Location | None = None, *, create: bool = False, to_forget: bool = False) -> "Lake":
        """Open `location`, else $CLIPBIAS_LAKE, else ./lake. One of an older format is upgraded first."""
        lake = cls(_locate(location))
        if not (lake.path / MARKER).exists():
            if not create:
                raise ClipbiasError(f"There is no lake at {lake.path}. Run `clipbias embed` first, or pass --lake.")
            lake._create()
        if lake._format() != (FORMAT_VERSION, False):
            lake._upgrade()
        if not to_forget and lake.purge_marker.exists():
            with suppress(OSError), lake.lock("gate"):  # A `forget` that is still running holds it.
                pass
            lake._refuse_if_forgetting()
        return cls(lake.path, _forgets(lake, lake.last_commit("forgotten")))

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Any number of runs may write at once, but none while `alone` is held."""
        if self in _writing.get():
            yield
            return
        own = self.path / "locks" / f"writer-{secrets.token_hex(8)}"
        with self._clearing_up_after_a_stall(), ExitStack() as stack:
            stack.callback(own.unlink, missing_ok=True)
            with self.lock("gate"):
                if self.path in leases.taken_over:
                    self._outwait_writers()
                stack.enter_context(lock_at(own))
            stack.callback(_writing.reset, _writing.set(_writing.get() | {self}))
            self._refuse_if_forgetting()
            if self.forgets() != self._last_forget:
                raise ClipbiasError("Items were forgotten while this run was starting. Run it again.")
            yield

    @contextmanager
    def _clearing_up_after_a_stall(self) -> Iterator[None]:
        """A write that was refused may have sent its files first."""
        try:
            yield
        except leases.StalledError:
            with leases.clearing_up(), self.alone():
                raise

    @property
    def purge_marker(self) -> Place:
        """Holds what a `forget` has yet to remove."""
        return self.path / ".forgetting"

    def note_export(self, path: Place) -> None:
        """Remember a file that `forget` would not remove, so that it can point to it."""
        if not str(path.resolve()).startswith(str(self.path / "reports" / "_")[:-1]):
            with suppress(OSError):  # Someone who may only read the lake can still export from it.
                self.append("exports", [pl.DataFrame({"path": [str(path.resolve())]})])

    def forgets(self) -> int:
        """Grows with every `forget`."""
        table = self.table("forgotten")
        return 0 if table is None else table.count_rows()

    def _refuse_if_forgetting(self) -> None:
        if self.purge_marker.exists():
            raise ClipbiasError("A `forget` was interrupted. Finish it first by running: clipbias forget")

    def _format(self) -> tuple[int, bool]:
        """Its version, and whether tables of the version before are still to be deleted."""
        marker = self.path / MARKER
        try:
            stated = json.loads(marker.read_bytes())
            version = int(stated["format"])
        except (ValueError, KeyError, TypeError):
            raise ClipbiasError(f"{marker} is damaged: it should give the lake's format version.") from None
        if version > FORMAT_VERSION:
            raise ClipbiasError(
                f"The lake at {self.path} has format {version}, and this clipbias reads up to {FORMAT_VERSION}. "
                "Upgrade clipbias."
            )
        return version, "upgrading" in stated

    def _mark(self, **further: bool) -> None:
        write_whole(self.path / MARKER, json.dumps({"format": FORMAT_VERSION, **further}).encode())

    def _upgrade(self) -> None:
        """The old tables stay whole until the marker says that the new ones are, so a kill at any point is safe."""
        from clipbias_storage import migration

        try:
            with self.alone():
                if self._format()[0] < FORMAT_VERSION:
                    migration.write_format_2(self)
                    self._mark(upgrading=True)
                migration.delete_format_1(self)
                self._mark()
        except OSError as error:
            raise ClipbiasError(
                f"The lake at {self.path} has an older format and could not be upgraded ({first_line(error)}). Run "
                "any command on it once with the right to write there and room for a second copy of its vectors, "
                "or use a copy of it."
            ) from error

    def _create(self) -> None:
        found = {path.name for path in self.path.glob("*") if not path.name.startswith(".")}
        if MARKER not in found and found - {"locks", "lost+found"}:
            raise ClipbiasError(f"{self.path} holds other files and is not a lake. Pass --lake with a new folder.")
        with self.lock("tables"):
            self._mark()


@lru_cache(maxsize=8)
def _forgets(lake: Lake, last_commit: object) -> int:
    return lake.forgets()


def _locate(location: Location | None) -> Place:
    path = locate(location or os.environ.get("CLIPBIAS_LAKE") or "lake").resolve()
    if on_s3(path):
        s3.check_reachable(path)
    return path
