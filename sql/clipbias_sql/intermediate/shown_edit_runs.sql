-- One row: the latest edit run into each dataset.
SELECT run_id, dataset, model
FROM shown_runs
WHERE job = 'edit'
QUALIFY row_number() OVER (PARTITION BY dataset, encoder ORDER BY shown_at DESC) = 1
