-- One row: a probe's accuracy on one group's held-out images. An age is right within ten years.
SELECT run_id, dataset, model, fit, probe, attribute, value, probes.n, accuracy, ci_low, ci_high, mean_absolute_error
FROM lake_probe_accuracy AS probes
JOIN shown_fits USING (run_id)
