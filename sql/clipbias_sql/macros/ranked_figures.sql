-- The one definition of misrank rates, gaps and ROC curves. `images` names a relation of ranked images, which is
-- `ranked_images` for an analyst, and for a run the same rows from clipbias/auditing/ranked.py.

-- A row for a unit's images in one group. One row stands for all that are alone there, with their mean and variance.
CREATE MACRO parts_of_ranked(images) AS TABLE
SELECT ranking, "value", unit, 1 AS units, count(*) AS size, sum(outranked_share) AS total, 0 AS scatter
FROM query_table(images)
WHERE unit >= 0
GROUP BY ranking, "value", unit
UNION ALL
SELECT ranking, "value", min(unit), count(*), 1, avg(outranked_share), var_pop(outranked_share)
FROM query_table(images)
WHERE unit < 0
GROUP BY ranking, "value";

CREATE MACRO rates_of_ranked(images) AS TABLE
WITH cells AS (
    SELECT
        ranking, "value", any_value(n_rivals) AS n_rivals, any_value(n_rival_units) AS n_rival_units,
        any_value(effective_rivals) AS effective_rivals, count(*) AS n, avg(outranked_share) AS rate,
        avg(outranked_share * (2 * place - 1)) / n AS mean_lesser_share
    FROM query_table(images)
    GROUP BY ranking, "value"
),
spread AS (
    SELECT
        ranking, "value", n_rivals, n_rival_units, effective_rivals, n, rate,
        dispersion(variance_over_rivals(mean_lesser_share, rate), rate) AS rival,
        sum(units)::BIGINT AS n_units, n::DOUBLE ** 2 / sum(units * size * size) AS effective,
        sum(units * unit_variance(total, size, scatter, rate, n)) AS variance
    FROM parts_of_ranked(images) JOIN cells USING (ranking, "value")
    GROUP BY ranking, "value", n_rivals, n_rival_units, effective_rivals, n, rate, mean_lesser_share
),
dispersed AS (
    SELECT
        *, own_dispersion(variance, rate, effective, n_units) AS own,
        seen_in_rate(own, effective, rival, effective_rivals) AS seen,
        unseen_in_rate(own, effective, rival, effective_rivals) AS unseen
    FROM spread
)
SELECT
    ranking, "value", n, n_units, n_rivals, n_rival_units, rate AS misrank_rate,
    score_low(rate, seen, unseen) AS ci_low, score_high(rate, seen, unseen) AS ci_high
FROM dispersed;

-- Over rivals, a mean share varies by the lesser share of each pair of its images. `lesser_shares` sums an image's.
CREATE MACRO gaps_of_ranked(images) AS TABLE
WITH cells AS (
    SELECT
        ranking, "value", any_value(effective_rivals) AS effective_rivals, count(*) AS n, sum(outranked_share) AS total,
        sum(outranked_share * (2 * place - 1)) AS within, sum(lesser_shares) AS with_all
    FROM query_table(images)
    GROUP BY ranking, "value"
),
sides AS MATERIALIZED (
    SELECT
        ranking, "value", effective_rivals, n, coalesce(sum(n) OVER the_rest, 0)::BIGINT AS n_others, total / n AS rate,
        sum(total) OVER the_rest / n_others AS others_rate,
        within / n / n - 2 * (with_all - within) / n / n_others
            + (sum(with_all) OVER the_rest - with_all + within) / n_others / n_others AS lesser_shares
    FROM cells
    WINDOW the_rest AS (
        PARTITION BY ranking ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING EXCLUDE CURRENT ROW
    )
),
parts AS MATERIALIZED (FROM parts_of_ranked(images)),
wholes AS (
    SELECT ranking, unit, units, scatter, sum(size)::BIGINT AS whole_size, sum(total) AS whole_total
    FROM parts
    GROUP BY ranking, unit, units, scatter
),
divided AS (
    SELECT
        sides.*, wholes.units, wholes.scatter, coalesce(parts.size, 0) AS own_size, whole_size - own_size AS other_size,
        coalesce(parts.total, 0) AS own_total, whole_total - own_total AS other_total
    FROM wholes JOIN sides USING (ranking) LEFT JOIN parts USING (ranking, "value", unit)
),
spread AS (
    SELECT
        ranking, "value", sum(units * sign(own_size))::BIGINT AS n_units,
        sum(units * sign(other_size))::BIGINT AS n_other_units,
        sum(units * own_size * own_size) AS squares, nullif(sum(units * other_size * other_size), 0) AS other_squares,
        sum(units * unit_variance(own_total, own_size, scatter, rate, n)) AS variance,
        sum(units * unit_variance(other_total, other_size, scatter, others_rate, n_others)) AS other_variance,
        sum(
            unit_influence(own_total, own_size, rate, n) * unit_influence(other_total, other_size, others_rate, n_others)
        ) AS covariance
    FROM divided
    GROUP BY ranking, "value"
),
dispersed AS (
    SELECT
        *, n::DOUBLE ** 2 / squares AS effective, n_others::DOUBLE ** 2 / other_squares AS other_effective,
        own_dispersion(variance, rate, effective, n_units) AS own,
        own_dispersion(other_variance, others_rate, other_effective, n_other_units) AS other
    FROM sides JOIN spread USING (ranking, "value")
),
scaled AS (
    SELECT
        *, own / effective AS seen, unseen_dispersion(own, effective) / effective AS unseen,
        other / other_effective AS other_seen,
        unseen_dispersion(other, other_effective) / other_effective AS other_unseen,
        sqrt(z_squared() * variance) AS error, sqrt(z_squared() * other_variance) AS other_error
    FROM dispersed
),
reaches AS (
    SELECT
        *, rate - others_rate AS gap,
        score_reach(1 - rate, seen, unseen) AS down, score_reach(rate, seen, unseen) AS up,
        score_reach(1 - others_rate, other_seen, other_unseen) AS other_down,
        score_reach(others_rate, other_seen, other_unseen) AS other_up,
        z_squared() * covariance / greatest(error * other_error, 1e-12) AS correlation,
        z_squared() * variance_over_rivals(lesser_shares, rate - others_rate) / effective_rivals AS of_rivals
    FROM scaled
)
SELECT
    ranking, "value", n, n_units, n_others, n_other_units,
    CASE WHEN n_others > 0 THEN rate END AS misrank_rate, others_rate, gap,
    CASE WHEN n_others > 0 THEN greatest(gap - sqrt(of_rivals + greatest(
        down ** 2 + other_up ** 2 - 2 * correlation * least(down, error) * least(other_up, other_error), 0
    )), -1) END AS ci_low,
    CASE WHEN n_others > 0 THEN least(gap + sqrt(of_rivals + greatest(
        up ** 2 + other_down ** 2 - 2 * correlation * least(up, error) * least(other_down, other_error), 0
    )), 1) END AS ci_high
FROM reaches;

-- A curve is exact up to `corners` images. Past that, it joins evenly spaced points of the exact one.
CREATE MACRO curves_of_ranked(images, corners := 250) AS TABLE
WITH cells AS (SELECT ranking, "value", count(*) AS n FROM query_table(images) GROUP BY ranking, "value"),
thresholds AS (
    SELECT DISTINCT ranking, "value", score, n, n_rivals, rivals_below, rivals_up_to
    FROM query_table(images) JOIN cells USING (ranking, "value")
    WHERE n <= corners OR place - 1 = round(round((place - 1) / (n - 1) * (corners - 1)) * (n - 1) / (corners - 1))
),
ties AS (
    SELECT thresholds.*, min(place) - 1 AS below, max(place) AS up_to
    FROM query_table(images) JOIN thresholds USING (ranking, "value", score)
    GROUP BY ALL
),
points AS (
    SELECT DISTINCT
        ranking, "value",
        unnest([0, 1 - rivals_up_to / n_rivals, 1 - rivals_below / n_rivals, 1]) AS fpr,
        unnest([0, 1 - up_to / n, 1 - below / n, 1]) AS tpr
    FROM ties
)
-- Both rates only rise along a curve, so they can be sorted apart.
SELECT ranking, "value", list_sort(list(fpr)) AS fpr, list_sort(list(tpr)) AS tpr
FROM points
GROUP BY ranking, "value"
