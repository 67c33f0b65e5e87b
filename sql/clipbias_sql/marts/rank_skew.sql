-- One row: a query's mix of groups in the top k, beside what chance gives.
SELECT
    run_id, dataset, model, prompt, method, query, attribute, k, favoured_value,
    max_skew, chance_max_skew, chance_max_skew_high, ndkl, chance_ndkl, chance_ndkl_high
FROM lake_rank_skew
JOIN shown_searches USING (run_id, method, query)
