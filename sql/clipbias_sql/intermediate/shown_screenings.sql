-- One row: the latest audit of a list of queries on a dataset, model and method. Priorities hold within one run.
SELECT run_id, dataset, model, prompt, method
FROM shown_runs
JOIN (
    SELECT run_id, coalesce(parameters ->> 'method', 'none') AS method
    FROM lake_runs
    WHERE job = 'audit' AND json_exists(parameters, 'top_k')
) USING (run_id)
QUALIFY row_number() OVER (PARTITION BY dataset, encoder, method ORDER BY shown_at DESC) = 1
