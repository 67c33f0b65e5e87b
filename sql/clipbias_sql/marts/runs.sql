-- One row: a run that finished or failed, with its parameters and versions.
SELECT
    run_id, job, status, dataset, model, source, items_run_id, started_at, finished_at,
    parameters::JSON AS parameters, details::JSON AS details, versions::JSON AS versions
FROM lake_runs
