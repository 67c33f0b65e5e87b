-- One row: the latest audit of a list of queries on a dataset and model. Priorities hold within one run.
SELECT run_id, dataset, model, prompt
FROM shown_runs
WHERE run_id IN (SELECT run_id FROM lake_runs WHERE job = 'audit' AND json_exists(parameters, 'top_k'))
QUALIFY row_number() OVER (PARTITION BY dataset, encoder ORDER BY shown_at DESC) = 1
