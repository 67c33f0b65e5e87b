-- One row: a query under a method, in the latest run that audited it on its dataset and model.
SELECT run_id, dataset, model, method, query, coalesce(profession, query) AS queried_profession, position
FROM lake_audited_queries
JOIN shown_runs USING (run_id)
QUALIFY row_number() OVER (PARTITION BY dataset, encoder, method, query ORDER BY shown_at DESC) = 1
