-- One row: a query under a method, in the latest run that audited it on its dataset and model.
-- It has no position among the stored scores where only its first results were known.
SELECT run_id, dataset, model, prompt, method, query, coalesce(profession, query) AS queried_profession, position
FROM lake_audited_queries
JOIN shown_runs USING (run_id)
QUALIFY row_number() OVER (PARTITION BY dataset, encoder, method, query ORDER BY shown_at DESC) = 1
