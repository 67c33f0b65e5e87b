-- One row: the fit that a name points to under one model.
SELECT run_id, fit, kind, dataset, model, modality, n, dim, shrinkage
FROM shown_fits
