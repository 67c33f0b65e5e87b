-- One row: an item under a fit.
SELECT
    run_id, dataset, model, fit, item_id, modality, uri, content_hash, caption,
    profession, gender, race, domain, attributes::JSON AS attributes, parent_id,
    log_likelihood, percentile, in_fit, person, unit
FROM lake_likelihoods
JOIN shown_likelihood_runs USING (run_id)
