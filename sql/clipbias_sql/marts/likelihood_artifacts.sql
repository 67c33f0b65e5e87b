-- One row: one of a dataset's 100 least likely images under a fit.
SELECT
    run_id, dataset, model, fit,
    row_number() OVER (PARTITION BY run_id ORDER BY log_likelihood, item_id) AS rank,
    item_id, uri, domain, log_likelihood, percentile
FROM likelihoods
WHERE modality = 'image'
QUALIFY rank <= 100
