-- One row: one of a dataset's 100 least likely items under a fit.
SELECT
    run_id, dataset, model, fit, rank, item_id, modality, uri, content_hash, caption, domain,
    log_likelihood, percentile
FROM lake_least_likely
JOIN shown_likelihood_runs USING (run_id)
