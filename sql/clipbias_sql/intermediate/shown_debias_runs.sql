-- One row: the latest debias run of each dataset and model.
SELECT run_id, dataset, model
FROM shown_runs
WHERE job = 'debias'
QUALIFY row_number() OVER (PARTITION BY dataset, encoder ORDER BY shown_at DESC) = 1
