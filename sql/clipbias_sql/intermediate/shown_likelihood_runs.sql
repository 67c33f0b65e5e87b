-- One row: the latest likelihood run for a dataset, a model and a fit's name.
SELECT run_id, dataset, model, encoder, fit, shown_at
FROM lake_used_fits
JOIN shown_runs USING (run_id)
WHERE job = 'likelihood'
QUALIFY row_number() OVER (PARTITION BY dataset, encoder, fit ORDER BY shown_at DESC) = 1
