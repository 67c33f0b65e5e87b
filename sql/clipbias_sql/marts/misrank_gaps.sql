-- One row: a group against the other labelled groups, under a query. A positive gap is worse.
SELECT
    run_id, dataset, model, prompt, method, query, attribute, value,
    n, n_units, n_others, n_other_units,
    misrank_rate, others_rate, gap, ci_low, ci_high, p_value, p_adjusted, verdict
FROM lake_misrank_gaps
JOIN shown_queries USING (run_id, method, query)
