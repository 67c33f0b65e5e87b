-- One row: a gap against a gate's threshold, in the latest gated audit of a dataset and model, or the latest pipeline's.
SELECT
    run_id, dataset, model, query, attribute, value, n, n_units, gap, ci_low, ci_high, threshold, result,
    coalesce(parameters ->> 'method', 'none') AS method, prompt
FROM lake_gate_checks
JOIN shown_runs USING (run_id)
QUALIFY rank() OVER (PARTITION BY dataset, encoder, method ORDER BY pass_at DESC) = 1
