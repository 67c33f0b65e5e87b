-- One row: a finished run that the derived views may show.
-- Unless it is the chosen one, that takes a whole dataset as it is now.
SELECT run_id, job, dataset, model, encoder, prompt, items_run_id, parameters, shown_at, pass_at
FROM dated_runs
WHERE status = 'finished' AND coalesce(
    run_id = (SELECT run_id FROM chosen_run),
    still_holds AND (parameters ->> 'where') IS NULL
)
