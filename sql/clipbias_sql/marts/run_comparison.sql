-- One row: a figure's change between two runs, and whether it exceeds noise.
-- It shows the latest comparison for each dataset, pair of models, prompts and methods, and query or fit.
-- against_baseline: Whether the earlier side is the run's pinned baseline.
SELECT
    run_id, dataset, model, if(fit IS NULL, coalesce(prompt, 'imagenet'), NULL) AS prompt,
    after_run_id, before_run_id, before_dataset, before_model,
    if(fit IS NULL, coalesce(before_prompt, 'imagenet'), NULL) AS before_prompt,
    coalesce(method, 'none') AS method, coalesce(before_method, 'none') AS before_method,
    figure, query, fit, attribute, value, n_before, n_after, n_units_before, n_units_after, n_shared,
    figure_before, figure_after, change, ci_low, ci_high, p_value, p_adjusted, verdict,
    if(p_adjusted IS NULL, NULL, verdict IN ('rose', 'fell')) AS moved,
    coalesce(against_baseline, false) AS against_baseline
FROM lake_run_comparison
JOIN (SELECT run_id, dataset, model, encoder, shown_at FROM shown_runs) USING (run_id)
QUALIFY rank() OVER (
    PARTITION BY dataset, encoder, before_dataset, before_encoder, query, fit,
        coalesce(prompt, 'imagenet'), coalesce(before_prompt, 'imagenet'),
        coalesce(method, 'none'), coalesce(before_method, 'none'), coalesce(against_baseline, false)
    ORDER BY shown_at DESC
) = 1
