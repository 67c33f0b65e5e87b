-- One row: a group under a query, and how often other professions outrank it.
SELECT
    run_id, dataset, model, prompt, method, query, attribute, value,
    n, n_units, n_rivals, n_rival_units, misrank_rate, ci_low, ci_high, top1_error, top1_ci_low, top1_ci_high
FROM lake_misrank_rates
JOIN shown_queries USING (run_id, method, query)
