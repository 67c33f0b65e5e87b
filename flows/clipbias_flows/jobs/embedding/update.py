"""From a source's items to the dataset's next listing, with a vector for each."""

import json
import sys
from collections import Counter
from collections.abc import Sequence

import polars as pl

from clipbias.errors import ClipbiasError
from clipbias_flows.jobs.embedding import findings
from clipbias_flows.jobs.embedding.preview import ELSEWHERE
from clipbias_flows.jobs.embedding.shards import encode_and_store
from clipbias_flows.progress import progress
from clipbias_storage import files, identity, listings, precomputed, reuse
from clipbias_storage.coverage import count_coverage
from clipbias_storage.embeddings import KEY, Embeddings
from clipbias_storage.forgetting.bans import screen
from clipbias_storage.items import digest
from clipbias_storage.listings import Listing
from clipbias_storage.runs import Run, finished_runs, stored_columns
from clipbias_storage.schemas.items import ITEMS
from clipbias_storage.sources.vectors import BroughtVectors
from clipbias_storage.spellings import in_use

_USABLE = pl.col("reason").is_null()
_COMPARED = [name for name in ITEMS.names if name not in ("row_id", "uri", "added_in", "removed_in")]


class Update:
    """Use it under the dataset's lock, within the run. Nothing shows until the run's record is written."""

    def __init__(self, run: Run, replace: bool, spellings: pl.DataFrame) -> None:
        assert run.dataset is not None
        self.run, self.replace, self.findings = run, replace, list[str]()
        self._spellings = spellings
        self.listing = Listing.of(run.lake, run.dataset)
        self.present = self.listing.read(run.lake, _COMPARED)
        self._earlier = finished_runs(run.lake, job="embed", dataset=run.dataset)
        rejected = run.lake.read("rejects", ["item_id"], run_id=self._earlier[0]["run_id"] if self._earlier else "")
        self._before = self.present.filter(~pl.col("item_id").is_in(rejected["item_id"].implode()))

    def embed(
        self,
        listed: pl.DataFrame,
        brought: BroughtVectors,
        precision: str,
        device: str | None,
        admit: Sequence[str],
    ) -> None:
        run, embeddings = self.run, Embeddings(self.run.lake, self.run.model.key)
        stored = embeddings.describe([KEY, "content_hash", "precision", "decoding_version"])
        with progress("Checking files", listed.height) as advance:
            items = precomputed.describe(listed, brought, embeddings.dim or run.model.dim)
            items = reuse.identify(items, reuse.known_files(run.lake, items), advance)
        items = self._admitted(identity.with_keys(items, self.present, stored), admit)
        self._check_still_there(items)
        # Listed first, so that no vector is ever stored that `forget` could not trace to its item.
        listings.write_next(run.lake, self.listing, items)

        new = reuse.needing_vectors(items, stored, precision)
        precomputed.store(embeddings, new.drop_nulls("brought"), brought)
        hashes = new.select(KEY, new_hash="content_hash").join(stored.select(KEY, "content_hash"), on=KEY)
        swapped = (hashes["new_hash"] != hashes["content_hash"]).any()
        new = new.filter(pl.col("brought").is_null())
        if reasons := encode_and_store(run, new, precision, device):
            failed = pl.col("content_hash").replace_strict(reasons, default=None, return_dtype=pl.String)
            items = items.with_columns(reason=pl.coalesce("reason", failed))
        self._check_any_usable(items)
        if reasons:
            self._check_still_there(items)

        embeddings = Embeddings(run.lake, run.model.key)
        embeddings.tidy()
        kept = _with_vector_columns(items.filter(_USABLE), embeddings)
        encoded = new.height - len(reasons)
        run.details |= {"items": kept.height, "encoded": encoded, "reused": kept.height - encoded}
        run.details |= {"rejected": items.height - kept.height, "truncated": int(kept["truncated"].sum())}
        self._finish(items, kept, changed=swapped)
        self.findings[:0] = findings.counts(run)

    def list_labels(self, listed: pl.DataFrame, admit: Sequence[str]) -> None:
        """An item that has a content keeps it, and so its vectors."""
        known = self.present.filter("named").select("item_id", KEY, "file_stamp", content_hash=KEY)
        items = listed.join(known, on="item_id", how="left", maintain_order="left")
        items = self._admitted(items.with_columns(occurrence=pl.lit(0, pl.Int64)), admit)
        self._check_still_there(items)
        listings.write_next(self.run.lake, self.listing, items)
        kept = items.filter(_USABLE)
        self.run.details |= {"items": kept.height, "rejected": items.height - kept.height, "labels_only": True}
        self._finish(items, kept, changed=False)
        self.findings.insert(0, f"Dataset {self.run.dataset} lists {kept.height:,} items. No image was read.")

    def _admitted(self, items: pl.DataFrame, admit: Sequence[str]) -> pl.DataFrame:
        items = identity.with_identities(self.run.lake, items, self.present)
        screening = screen(items, self.present, self.run.lake.read("forgotten")["hash"], admit)
        if screening.forgotten:
            self.run.details["forgotten"] = screening.forgotten
            self.findings.append(f"Inputs that were forgotten, and stay out: {screening.forgotten:,}.")
        if held := screening.held_back:
            self.run.details["held_back"] = len(held)
            self.findings.append(findings.held_back(len(held)))
            # Not among the findings, which Prefect would keep.
            print("Held back:", *map(repr, held[:20]), file=sys.stderr)
        if screening.items.is_empty():
            reasons = " ".join(self.findings)
            raise ClipbiasError(f"Everything in {self.run.source} has been forgotten or is held back. {reasons}")
        return screening.items

    def _left(self, items: pl.DataFrame) -> pl.DataFrame:
        """Renamed and changed files are still there."""
        if self._before.is_empty():
            return self._before
        now = items.select("item_id", KEY, "reason").filter(_USABLE)
        gone = self._before.filter(~pl.col("item_id").hash().is_in(now["item_id"].hash().implode()))
        return gone.join(now, on=KEY, how="anti") if gone.height else gone

    def _check_still_there(self, items: pl.DataFrame) -> None:
        """An unmounted drive must not read as a dataset that has shrunk."""
        modality = "image" if "image" in self._before["modality"] else "text"
        gone, before = (rows.filter(modality=modality).height for rows in (self._left(items), self._before))
        if 2 * gone > before and not self.replace:
            raise ClipbiasError(
                f"{gone} of the {before} items of dataset {self.run.dataset!r} are missing or unreadable in "
                f"{self.run.source}, so it was left as it was. If that is meant, pass --replace."
            )

    def _check_any_usable(self, items: pl.DataFrame) -> None:
        kept, rejects = items.filter(_USABLE)["modality"], items.drop_nulls("reason")
        if kept.is_empty() or ("image" in rejects["modality"] and "image" not in kept):
            reason, count = Counter(rejects["reason"]).most_common(1)[0]
            example = rejects.filter(reason=reason)["uri"][0] or "a caption"
            hint = f" {ELSEWHERE}" * (reason == files.NOT_FOUND)
            raise ClipbiasError(
                f"Nothing in {self.run.source} could be embedded. {count} of its inputs, such as {example}: {reason}."
                + hint
            )

    def _finish(self, items: pl.DataFrame, kept: pl.DataFrame, *, changed: bool) -> None:
        run, rejects, number = self.run, items.drop_nulls("reason"), self.listing.number + 1
        run.write("rejects", stored_columns("rejects", rejects))
        run.write("spellings", in_use(self._spellings, items))
        run.write("coverage", count_coverage(kept, rejects))
        changed = changed or not listings.alike_for_figures(self.present, items)
        run.listing, run.details["changed_in"] = number, number if changed else self.listing.changed_in

        # `same_since` is the run since which this model's vectors and the files' places have been as they are.
        state = digest(kept.select("item_id", "uri", pl.col("^precision|decoding_version$")).hash_rows().sum())
        last = json.loads(next((each["details"] for each in self._earlier if each["encoder"] == run.model.key), "{}"))
        run.details |= {"state": state, "same_since": last["same_since"] if last.get("state") == state else run.id}
        if (left := self._left(items)).height:
            run.details["left"] = left.height
            self.findings.append(findings.left(left))
        self.findings += findings.conflicts(kept)


def _with_vector_columns(items: pl.DataFrame, embeddings: Embeddings) -> pl.DataFrame:
    """A join of the whole rows would copy them."""
    key, columns = pl.col(KEY).hash(), ["precision", "decoding_version", "truncated"]
    stored = pl.concat(part.with_columns(key) for part in embeddings.scan([KEY, *columns])).unique(KEY)
    return items.hstack(items.select(key).join(stored, KEY, "left", maintain_order="left")[columns])
