-- One row: the newest fit of each name and model.
SELECT run_id, fit, kind, dataset, model, modality, n, dim, shrinkage
FROM lake_fits
JOIN shown_runs USING (run_id)
QUALIFY row_number() OVER (PARTITION BY kind, fit, encoder ORDER BY shown_at DESC) = 1
