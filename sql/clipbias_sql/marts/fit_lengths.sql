-- One row: a bin of the lengths of whitened held-out rows, beside a standard normal's.
SELECT
    run_id, dataset, model, fit, bin_low, bin_high, share, theory_share
FROM lake_fit_lengths
JOIN shown_fits USING (run_id)
