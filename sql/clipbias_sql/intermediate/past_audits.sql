-- One row: a finished audit. If a run is chosen, it is of that run's dataset, and no later than it.
SELECT
    run_id, finished_at, dataset, model, prompt,
    coalesce(parameters ->> 'method', 'none') AS method, parameters ->> 'fix_sha256' AS fix,
    parameters ->> 'where' AS slice, parameters ->> 'baseline' AS baseline, details ->> 'gate' AS gate
FROM dated_runs AS run
WHERE job = 'audit' AND status = 'finished' AND NOT EXISTS (
    FROM dated_runs AS chosen
    JOIN chosen_run USING (run_id)
    WHERE chosen.dataset IS DISTINCT FROM run.dataset OR chosen.finished_at < run.finished_at
)
