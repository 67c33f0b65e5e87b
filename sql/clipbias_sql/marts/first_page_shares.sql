-- One row: a group's part of the first results for a query of `first_pages`.
-- k: How many results were counted.
-- n: How many of them are of the group.
-- n_labelled: How many of them have a label for the attribute.
-- top_share: n over n_labelled.
-- expected_share: The group's share of the query's relevant images, or of all images where it has none.
SELECT
    run_id, dataset, model, prompt, method, query, attribute, value,
    k, n, n_labelled, n / nullif(n_labelled, 0) AS top_share, expected_share
FROM lake_first_page_shares
JOIN shown_pages USING (run_id, method, query)
