-- One row: the newest fit of each name and model, unless `forget` deleted it.
SELECT run_id, fit, kind, dataset, model, modality, n, dim, shrinkage
FROM lake_fits
JOIN shown_runs USING (run_id)
QUALIFY row_number() OVER (PARTITION BY kind, fit, encoder ORDER BY shown_at DESC) = 1
    AND (run_id NOT IN (SELECT run_id FROM lake_deleted_fits) OR run_id = (SELECT run_id FROM chosen_run))
