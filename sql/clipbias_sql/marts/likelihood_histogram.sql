-- One row: a bin of one domain's log-likelihoods.
SELECT
    run_id, dataset, model, fit, domain, bin, bin_low, bin_high, n, share, reference_share
FROM lake_likelihood_histogram
JOIN shown_likelihood_runs USING (run_id)
