-- One row: a finished run that the derived views may show.
SELECT run_id, job, dataset, model, encoder, items_run_id, finished_at AS shown_at
FROM lake_runs
WHERE status = 'finished' AND run_id = coalesce((SELECT run_id FROM chosen_run), run_id)
