-- One row: a whitening, and how white and normal it makes its rows.
SELECT
    run_id, dataset, model, fit, held_out_rows,
    diagonal_raw, diagonal_whitened, diagonal_held_out, diagonal_gaussian,
    anderson_pass_rate, dagostino_pass_rate,
    length_mean, length_deviation, theory_length_mean, theory_length_deviation
FROM lake_fit_diagnostics
JOIN shown_fits USING (run_id)
