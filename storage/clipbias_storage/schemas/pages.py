"""What a report shows beside the figures: labels as they were written, and first pages of results."""

from clipbias_storage.schemas.columns import LABELLED, counts, derived, numbers, text

TABLES = {
    "spellings": derived(text("attribute value written")),
    "first_pages": derived(text("method query item_id uri content_hash"), LABELLED, counts("rank")),
    "first_page_shares": derived(
        text("method query attribute value"), counts("k n n_labelled"), numbers("expected_share")
    ),
}
