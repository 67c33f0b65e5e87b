-- One row: a group of sources, and how the likelihood of images generated from them differs.
SELECT
    run_id, dataset, model, fit, attribute, value, n, n_sources, n_units,
    mean_change, ci_low, ci_high, share_less_likely, p_adjusted, verdict
FROM lake_generation_bias
JOIN shown_likelihood_runs USING (run_id)
