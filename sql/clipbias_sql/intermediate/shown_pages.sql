-- One row: a query under a method, in the latest run that kept its first page on its dataset and model.
SELECT run_id, dataset, model, prompt, method, query
FROM (SELECT DISTINCT run_id, method, query FROM lake_first_page_shares)
JOIN shown_runs USING (run_id)
QUALIFY row_number() OVER (PARTITION BY dataset, encoder, method, query ORDER BY shown_at DESC) = 1
