-- One row: a run, whether its dataset is still as it saw it, and when it last stood for its job.
-- A pipeline that keeps an earlier run stands by it anew. All of one pipeline's runs share a pass_at.
-- Fits and edits outlive a change to their dataset, so they still hold where they are not current.
WITH kept AS (
    SELECT run_id, max(kept_at) AS kept_at, max(pass_at) AS pass_at
    FROM lake_pipeline_steps
    GROUP BY run_id
)
SELECT
    run.*,
    coalesce(coalesce(run.listing, 0) >= changed_in, true) AS is_current,
    is_current OR job = 'edit' OR job LIKE 'fit %' AS still_holds,
    coalesce(kept_at, finished_at) AS shown_at,
    coalesce(pass_at, finished_at) AS pass_at,
    CASE WHEN job IN ('audit', 'debias', 'compare') THEN coalesce(parameters ->> 'prompt', 'imagenet') END AS prompt
FROM lake_runs AS run
LEFT JOIN present_listings USING (dataset)
LEFT JOIN kept USING (run_id)
