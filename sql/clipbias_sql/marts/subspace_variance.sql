-- One row: a principal component of an attribute's word sets.
SELECT run_id, model, attribute, component, explained_variance_ratio, removed
FROM lake_subspace_variance
JOIN shown_fits USING (run_id)
