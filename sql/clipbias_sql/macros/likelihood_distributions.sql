-- The distribution of log-likelihoods for any grouping and any slice of likelihoods. A run stores these same results.
CREATE MACRO likelihood_quantiles_by(grouped_by, slice := true, shares := [0.05, 0.95]) AS TABLE
WITH summed AS (
    SELECT
        run_id, dataset, model, fit, (grouped_by)::VARCHAR AS "value", count(*) AS n,
        count(*) FILTER (coalesce(unit, -1) < 0) + count(DISTINCT unit) FILTER (unit >= 0) AS n_units,
        avg(log_likelihood) AS mean_log_likelihood, median(percentile) AS median_percentile,
        quantile_cont(log_likelihood, [0.25, 0.5, 0.75]) AS found, quantile_cont(log_likelihood, shares) AS quantiles
    FROM likelihoods
    WHERE slice
    GROUP BY ALL
)
SELECT
    run_id, dataset, model, fit, "value", n, n_units, found[2] AS median_log_likelihood, mean_log_likelihood,
    found[1] AS lower_quartile, found[3] AS upper_quartile, median_percentile, quantiles
FROM summed;

-- In the run's own bins, so that any two slices can be laid over each other and over the reference.
CREATE MACRO likelihood_histogram_by(grouped_by, slice := true) AS TABLE
WITH bins AS MATERIALIZED (
    SELECT DISTINCT run_id, dataset, model, fit, bin, bin_low, bin_high, reference_share FROM likelihood_histogram
),
scales AS (
    SELECT
        run_id, max(bin) AS last_bin, min(bin_high) AS first_edge,
        (max(bin_low) - first_edge) / (last_bin - 1) AS bin_width
    FROM bins
    GROUP BY run_id
),
counted AS MATERIALIZED (
    SELECT
        run_id, grouped, least(greatest(floor((log_likelihood - first_edge) / bin_width) + 1, 0), last_bin) AS bin,
        count(*) AS n
    FROM (SELECT run_id, (grouped_by)::VARCHAR AS grouped, log_likelihood FROM likelihoods WHERE slice)
    JOIN scales USING (run_id)
    GROUP BY ALL
),
totals AS (SELECT run_id, grouped, sum(n) AS total FROM counted GROUP BY ALL)
SELECT
    bins.run_id, dataset, model, fit, totals.grouped AS "value", bins.bin, bin_low, bin_high,
    coalesce(counted.n, 0) AS n, coalesce(counted.n, 0) / total AS share, reference_share
FROM bins
JOIN totals ON bins.run_id = totals.run_id
LEFT JOIN counted
    ON counted.run_id = bins.run_id AND counted.bin = bins.bin AND counted.grouped IS NOT DISTINCT FROM totals.grouped
