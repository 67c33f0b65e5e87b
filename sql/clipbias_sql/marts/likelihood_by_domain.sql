-- One row: a domain's distribution, and its shift from the fit's reference set.
SELECT
    run_id, dataset, model, fit, domain, n, n_units,
    median_log_likelihood, mean_log_likelihood, lower_quartile, upper_quartile, median_percentile,
    auc, ci_low, ci_high, p_adjusted, verdict
FROM lake_likelihood_by_domain
JOIN shown_likelihood_runs USING (run_id)
