-- One row: a method and an attribute on one half of the images, in the latest debias run of a dataset and model.
WITH latest AS (
    SELECT run_id, dataset, model
    FROM stg_shown_runs
    WHERE job = 'debias'
    QUALIFY row_number() OVER (PARTITION BY dataset, encoder ORDER BY finished_at DESC) = 1
)
SELECT
    split, run_id, dataset, model, method, attribute, recommended, n,
    lean, chance_lean, lean_change, lean_change_low, lean_change_high,
    gap, gap_change, gap_change_low, gap_change_high,
    k, max_skew, chance_max_skew, max_skew_change, max_skew_change_low, max_skew_change_high,
    misrank_rate, misrank_rate_change, misrank_rate_change_low, misrank_rate_change_high
FROM lake_method_comparison
JOIN latest USING (run_id)
