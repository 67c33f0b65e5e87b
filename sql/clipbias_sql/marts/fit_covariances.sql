-- One row: two of the first 64 features, and their correlation before or after whitening.
SELECT
    run_id, dataset, model, fit, stage, feature,
    generate_subscripts(correlations, 1) - 1 AS other_feature, unnest(correlations) AS correlation
FROM lake_fit_covariances
JOIN shown_fits USING (run_id)
