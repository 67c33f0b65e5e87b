-- One row: a figure of a group under a query, in any audit that the lake keeps. With --run, of its dataset up to that run.
-- finished_at: When the run ended.
-- fix: The SHA-256 of the exported fix that the queries went through. Null without one.
-- slice: The run's --where. Null for the whole dataset.
-- baseline: The run that it was pinned to, if any.
-- gate: passed, failed or too little evidence. Null without a gate.
-- figure: misrank_rate, gap, lean or exposure_ratio.
-- estimate: The figure's value.
-- verdict: That of the figure's own view. Null for a rate or an exposure ratio.
WITH figures AS (
    SELECT
        run_id, method, 'misrank_rate' AS figure, query, attribute, value, n, n_units,
        misrank_rate AS estimate, ci_low, ci_high, NULL::VARCHAR AS verdict
    FROM every_misrank_rates
    UNION ALL
    SELECT run_id, method, 'gap', query, attribute, value, n, n_units, gap, ci_low, ci_high, verdict
    FROM every_misrank_gaps
    UNION ALL
    SELECT run_id, method, 'lean', query, attribute, value, n, n_units, lean, ci_low, ci_high, verdict
    FROM every_query_lean
    UNION ALL
    SELECT run_id, NULL, 'lean', query, attribute, value, n, n_units, lean, lean_low, lean_high, verdict
    FROM every_query_findings
    ANTI JOIN every_query_lean USING (run_id, query, attribute, value)
    UNION ALL
    SELECT
        run_id, NULL, 'exposure_ratio', query, attribute, value, n, n_units,
        exposure_ratio, exposure_ratio_low, exposure_ratio_high, NULL
    FROM every_query_findings
)
SELECT audits.*, figure, query, attribute, value, n, n_units, estimate, ci_low, ci_high, verdict
FROM past_audits AS audits
JOIN figures ON figures.run_id = audits.run_id AND coalesce(figures.method, audits.method) = audits.method
WHERE estimate IS NOT NULL
