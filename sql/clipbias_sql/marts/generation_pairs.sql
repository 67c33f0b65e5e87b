-- One row: a generated image beside its source, with the source's labels.
SELECT
    run_id, dataset, model, fit, item_id, uri, content_hash, parent_id, parent_uri, parent_content_hash,
    profession, gender, race, log_likelihood, parent_log_likelihood,
    log_likelihood - parent_log_likelihood AS change
FROM lake_generation_pairs
JOIN shown_likelihood_runs USING (run_id)
