-- One row: a figure against a gate's threshold, in the latest gated audit of a dataset and model, or the latest pipeline's.
-- figure: gap, lean, exposure_ratio, gap_worsening, lean_worsening, or coverage for what earlier runs had and this one lacks.
-- query: The query. Null for a whole group or profession that is no longer covered.
-- estimate: The figure's value.
-- gap: The same, where the figure is a gap.
-- threshold: What the gate allows.
-- result: under, over or unsure, by where the interval lies, or why there is none to trust: too few images, no better than chance, not measured, not in the baseline or no longer covered. A gate passes if all are under.
-- more_units: How many more people of the group would settle the gate: for a gap in the query's profession, and for a lean outside it. Null where none are needed, or none would help.
-- more_units_if_even: The fewer that would do, if the search in truth treats the groups alike.
SELECT
    run_id, dataset, model, query, attribute, value, n, n_units,
    if(figure IS NULL OR figure = 'gap', coalesce(estimate, gap), NULL) AS gap, ci_low, ci_high, threshold, result,
    coalesce(parameters ->> 'method', 'none') AS method, prompt,
    coalesce(figure, 'gap') AS figure, coalesce(estimate, gap) AS estimate, more_units, more_units_if_even
FROM lake_gate_checks
JOIN shown_runs USING (run_id)
QUALIFY rank() OVER (PARTITION BY dataset, encoder, method ORDER BY pass_at DESC) = 1
