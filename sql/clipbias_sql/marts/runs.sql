-- One row: a run that finished, failed, or was redacted by `forget`, with its parameters and versions.
-- is_current: Whether its dataset still has the items and labels that it saw. If not, only --run shows its figures.
-- prompt: How its queries became vectors: {} for as typed, a template, or imagenet.
SELECT
    run_id, job,
    if(run_id IN (SELECT run_id FROM lake_redactions), 'redacted', status) AS status,
    dataset, model, source, items_run_id, started_at, finished_at,
    parameters::JSON AS parameters, details::JSON AS details, versions::JSON AS versions, is_current, prompt
FROM dated_runs
