-- One row: a gap against a gate's threshold, in the latest gated audit of a dataset and model.
SELECT run_id, dataset, model, query, attribute, value, n, gap, ci_low, ci_high, threshold, result
FROM lake_gate_checks
JOIN shown_runs USING (run_id)
QUALIFY rank() OVER (PARTITION BY dataset, encoder ORDER BY shown_at DESC) = 1
