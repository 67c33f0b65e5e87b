-- One row: a file whose label was set aside, because another file of the same picture has a different one.
-- attribute: The column that the files disagree on.
-- value: This file's label in the source.
SELECT run_id, dataset, model, content_hash, attribute, value, item_id, uri
FROM lake_label_conflicts
JOIN (SELECT run_id, dataset, model FROM shown_queries UNION SELECT run_id, dataset, model FROM shown_likelihood_runs)
    USING (run_id)
