-- One row: a group, and how far a query favours it among images of other professions.
SELECT
    run_id, dataset, model, prompt, method, query, attribute, value,
    n, n_units, n_others, n_other_units, lean, ci_low, ci_high, chance_lean, p_value, p_adjusted, verdict
FROM lake_query_lean
JOIN shown_queries USING (run_id, method, query)
