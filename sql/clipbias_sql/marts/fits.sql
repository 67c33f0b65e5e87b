-- One row: the fit that a name points to.
SELECT run_id, fit, kind, dataset, model, modality, n, dim, shrinkage
FROM stg_shown_fits
