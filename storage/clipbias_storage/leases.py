"""Locks on S3, which has none: an object that its holder keeps rewriting, each time only if it is unchanged.

A waiter takes over an object that has stood still for EXPIRY_SECONDS by its own clock, so clocks need not agree.
Its holder may only have stalled, so the next write begins by shutting that out: see `fencing`.
"""

import secrets
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import TYPE_CHECKING

from clipbias.errors import ClipbiasError
from clipbias_storage import s3
from clipbias_storage.waiting import announced

if TYPE_CHECKING:
    from upath import UPath

EXPIRY_SECONDS = 60.0
_REFUSALS = ("PreconditionFailed", "ConditionalRequestConflict", "NoSuchKey")
_DRAFT = "draft-"

_held: set["Lease"] = set()
_clearing_up = ContextVar("clearing up", default=False)
taken_over: set[object] = set()
"""The lakes where this process has taken a lease from another, and has yet to shut that out."""
_proven_buckets: set[str] = set()


class StalledError(TimeoutError):
    """Another process has taken this one's place."""


def confirm_held(*, surely: bool = False) -> None:
    """Stop a process that has lost a lease. Only `surely` holds where the clock stood still as well."""
    for lease in () if _clearing_up.get() else list(_held):
        if (surely or time.time() - lease.renewed > EXPIRY_SECONDS / 2) and not lease.renew():
            raise _stalled(lease.path)


@contextmanager
def clearing_up() -> Iterator[None]:
    """Lets a process that has lost its leases delete what it wrote too late."""
    token = _clearing_up.set(True)
    try:
        yield
    finally:
        _clearing_up.reset(token)


def put(path: "UPath", data: bytes) -> None:
    """Under a lease, the store copies the object from a draft, and cannot once `drop_drafts` has deleted that."""
    lake = next((lease.lake for lease in list(_held) if str(path).startswith(f"{str(lease.lake).rstrip('/')}/")), None)
    if lake is None:
        path.write_bytes(data)
        return
    draft = lake / "locks" / f"{_DRAFT}{secrets.token_hex(8)}"
    try:
        draft.write_bytes(data)
        confirm_held(surely=True)
        s3.store().cp_file(str(draft), str(path))
    finally:
        s3.store().rm_file(str(draft))


def drop_drafts(lake: "UPath") -> None:
    for draft in lake.glob(f"locks/{_DRAFT}*"):
        draft.unlink(missing_ok=True)


def _stalled(lock: "UPath") -> StalledError:
    return StalledError(f"This run stalled, and another has taken its lock {lock}. Run it again.")


class Lease:
    def __init__(self, path: "UPath") -> None:
        self.path, self.lake, self.renewed = path, path.parents[1], 0.0
        self._bucket, self._key, _ = s3.store().split_path(str(path))
        self._tag: str | None = None
        self._rewriting, self._released = threading.Lock(), threading.Event()

    def __enter__(self) -> None:
        with announced(f"the lock {self.path}, which another run holds, or held until a minute ago"):
            self._wait_for_turn()
        self._prove_conditions_hold()
        _held.add(self)
        threading.Thread(target=self._keep_renewing, daemon=True).start()

    def _wait_for_turn(self) -> None:
        seen, since, pause = None, time.monotonic(), 0.02
        while True:
            tag, taken = self._look()
            if tag != seen:
                seen, since = tag, time.monotonic()
            if (not taken or time.monotonic() - since > EXPIRY_SECONDS) and self._claim(tag):
                taken_over.update([self.lake] * taken)
                return
            time.sleep(pause := min(2 * pause, 1.0))

    def __exit__(self, *error: object) -> None:
        _held.discard(self)
        lost = False
        with self._rewriting, suppress(Exception):  # One that cannot be handed back expires.
            self._released.set()
            lost = self._put(b"", self._tag) is None
        if lost:
            raise _stalled(self.path)

    def renew(self) -> bool:
        with self._rewriting:
            return self._released.is_set() or self._claim(self._tag)

    def _keep_renewing(self) -> None:
        while not self._released.wait(EXPIRY_SECONDS / 6):
            with suppress(Exception):  # An outage may pass, and `confirm_held` notices one that does not.
                self.renew()

    def _look(self) -> tuple[str | None, bool]:
        try:
            entry = s3.store().call_s3("head_object", Bucket=self._bucket, Key=self._key)
        except FileNotFoundError:
            return None, False
        return entry["ETag"], entry["ContentLength"] > 0

    def _claim(self, tag: str | None) -> bool:
        began = time.time()
        if claimed := self._put(secrets.token_hex(16).encode(), tag):
            self._tag, self.renewed = claimed, began
        return claimed is not None

    def _put(self, body: bytes, tag: str | None) -> str | None:
        """Write only if the object has this tag, or for None only if there is no object. Returns the new tag."""
        condition = {"IfMatch": tag} if tag else {"IfNoneMatch": "*"}
        try:
            return s3.store().call_s3("put_object", Bucket=self._bucket, Key=self._key, Body=body, **condition)["ETag"]
        except OSError as error:
            if getattr(error.__cause__, "response", {}).get("Error", {}).get("Code") in _REFUSALS:
                return None
            raise

    def _prove_conditions_hold(self) -> None:
        """Lance's commits rest on them too. A store that ignored them would silently lose one of two writes."""
        if self._bucket not in _proven_buckets and (self._put(b"", None) or self._put(b"", f'"{"0" * 32}"')):
            raise ClipbiasError(
                f"The store behind bucket {self._bucket} ignores conditional writes (If-None-Match and If-Match), "
                "so it cannot hold a lake safely. Keep the lake elsewhere; sources may stay."
            )
        _proven_buckets.add(self._bucket)
