-- One row: the latest audit of a list of queries on a dataset and model. Priorities hold within one run.
SELECT run_id, dataset, model, parameters ->> 'prompt' AS prompt
FROM (SELECT run_id, dataset, model, encoder, shown_at FROM shown_runs)
JOIN (SELECT run_id, parameters FROM lake_runs WHERE job = 'audit' AND json_exists(parameters, 'top_k')) USING (run_id)
QUALIFY row_number() OVER (PARTITION BY dataset, encoder ORDER BY shown_at DESC) = 1
