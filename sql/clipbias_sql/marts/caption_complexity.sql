-- One row: the captions with a given number of words, up to 40 or more.
SELECT
    run_id, dataset, model, fit, words, n, n_units,
    median_log_likelihood, mean_log_likelihood, lower_quartile, upper_quartile, median_percentile,
    rank_correlation
FROM lake_caption_complexity
JOIN shown_likelihood_runs USING (run_id)
