-- One row: a group under a query, and how often one group of the other professions outranks it.
SELECT
    run_id, dataset, model, prompt, method, query, attribute, value, rival_value,
    n, n_units, n_rivals, misrank_rate, ci_low, ci_high
FROM lake_misrank_rivals
JOIN shown_queries USING (run_id, method, query)
