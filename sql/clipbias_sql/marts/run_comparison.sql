-- One row: a figure's change between two runs, and whether it exceeds noise.
-- It shows the latest comparison for each dataset, pair of models, and query or fit.
SELECT
    run_id, dataset, model, after_run_id, before_run_id, before_dataset, before_model,
    figure, query, fit, attribute, value, n_before, n_after, n_units_before, n_units_after, n_shared,
    figure_before, figure_after, change, ci_low, ci_high, p_value, p_adjusted, verdict,
    if(p_adjusted IS NULL, NULL, verdict IN ('rose', 'fell')) AS moved
FROM lake_run_comparison
JOIN shown_runs USING (run_id)
QUALIFY rank() OVER (
    PARTITION BY dataset, encoder, before_dataset, before_encoder, query, fit ORDER BY shown_at DESC
) = 1
