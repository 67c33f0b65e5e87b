-- One row: a run that finished, failed, or was redacted by `forget`, with its parameters and versions.
SELECT
    run_id, job,
    if(run_id IN (SELECT run_id FROM lake_redactions), 'redacted', status) AS status,
    dataset, model, source, items_run_id, started_at, finished_at,
    parameters::JSON AS parameters, details::JSON AS details, versions::JSON AS versions
FROM lake_runs
