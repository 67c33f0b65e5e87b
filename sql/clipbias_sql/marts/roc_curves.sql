-- One row: a point of one group's ROC curve.
SELECT
    run_id, dataset, model, prompt, method, query, attribute, value,
    generate_subscripts(fpr, 1) AS point, unnest(fpr) AS fpr, unnest(tpr) AS tpr
FROM lake_roc_curves
JOIN shown_queries USING (run_id, method, query)
