-- Misrank rates, gaps and ROC curves for any grouping and slice of roc_inputs, as an audit of that slice gives them.
CREATE MACRO ranked_images(grouped_by, slice := true) AS TABLE
WITH scored AS MATERIALIZED (
    SELECT
        hash(run_id, method, query) AS ranking, score, relevant, unit,
        CASE WHEN relevant THEN (grouped_by)::VARCHAR END AS "value"
    FROM roc_inputs
    WHERE (slice) AND relevant IS NOT NULL
),
shared_rivals AS (
    SELECT ranking, sum(size - 1) AS repeats, sum(size * size - size) AS further_squares
    FROM (SELECT ranking, count(*) AS size FROM scored WHERE unit >= 0 AND NOT relevant GROUP BY ranking, unit)
    GROUP BY ranking
),
rivals AS (
    SELECT
        ranking, n_rivals, (n_rivals - coalesce(repeats, 0))::BIGINT AS n_rival_units,
        n_rivals::DOUBLE ** 2 / (n_rivals + coalesce(further_squares, 0)) AS effective_rivals
    FROM (SELECT ranking, count(*) AS n_rivals FROM scored WHERE NOT relevant GROUP BY ranking)
    LEFT JOIN shared_rivals USING (ranking)
),
among_all AS (
    SELECT *, rank() OVER upwards - 1 AS below, count(*) OVER upwards AS up_to
    FROM scored
    WINDOW upwards AS (PARTITION BY ranking ORDER BY score)
    QUALIFY relevant
),
among_rivals AS (
    SELECT
        ranking, "value", score, coalesce(unit, -row_number() OVER upwards) AS unit,
        below - (rank() OVER upwards - 1) AS rivals_below, up_to - count(*) OVER upwards AS rivals_up_to
    FROM among_all
    WINDOW upwards AS (PARTITION BY ranking ORDER BY score)
)
SELECT *, 1 - (rivals_below + rivals_up_to) / (2 * n_rivals) AS outranked_share
FROM among_rivals
JOIN rivals USING (ranking)
WHERE "value" IS NOT NULL;

CREATE MACRO misrank_rates_by(grouped_by, slice := true) AS TABLE
WITH placed AS (
    SELECT *, row_number() OVER (PARTITION BY ranking, "value" ORDER BY score) AS place
    FROM ranked_images(grouped_by, slice := slice)
),
units AS MATERIALIZED (
    SELECT
        ranking, "value", n_rivals, n_rival_units, effective_rivals, unit,
        count(*) AS size, sum(outranked_share) AS total, sum(outranked_share * (2 * place - 1)) AS lesser_shares
    FROM placed
    GROUP BY ALL
),
cells AS (
    SELECT
        ranking, "value", n_rivals, n_rival_units, effective_rivals, sum(size)::BIGINT AS n, count(*) AS n_units,
        sum(total) / n AS rate, n::DOUBLE ** 2 / sum(size * size) AS effective,
        greatest(sum(lesser_shares) / n::DOUBLE ** 2 - rate ** 2, 0) / greatest(rate * (1 - rate), 1e-12) AS rival
    FROM units
    GROUP BY ranking, "value", n_rivals, n_rival_units, effective_rivals
),
spread AS (
    SELECT cells.*, sum(unit_influence(total, size, rate, n) ** 2) AS variance
    FROM cells JOIN units USING (ranking, "value")
    GROUP BY ALL
),
dispersed AS (
    SELECT
        *, own_dispersion(variance, rate, effective, n_units) AS own,
        own / effective + rival / effective_rivals AS seen,
        greatest(
            unseen_dispersion(own, effective) / effective + rival / effective_rivals,
            own / effective + unseen_dispersion(rival, effective_rivals) / effective_rivals
        ) AS unseen
    FROM spread
)
SELECT
    run_id, dataset, model, prompt, method, query, "value", n, n_units, n_rivals, n_rival_units, rate AS misrank_rate,
    greatest(rate - score_reach(1 - rate, seen, unseen), 0) AS ci_low,
    least(rate + score_reach(rate, seen, unseen), 1) AS ci_high
FROM dispersed
JOIN audited_queries ON ranking = hash(run_id, method, query);

CREATE MACRO misrank_gaps_by(grouped_by, slice := true) AS TABLE
WITH images AS MATERIALIZED (
    SELECT ranking, "value" AS own_value, unit, outranked_share, effective_rivals
    FROM ranked_images(grouped_by, slice := slice)
),
-- Over rivals, a mean share varies by the lesser share of each pair of its images. `with_all` sums an image's.
placed AS (
    SELECT
        *,
        outranked_share * (2 * row_number() OVER (PARTITION BY ranking, own_value ORDER BY outranked_share DESC) - 1)
            AS within,
        outranked_share * (row_number() OVER downwards - 1) + sum(outranked_share) OVER downwards AS with_all
    FROM images
    WINDOW downwards AS (
        PARTITION BY ranking ORDER BY outranked_share DESC ROWS BETWEEN CURRENT ROW AND UNBOUNDED FOLLOWING
    )
),
cells AS (
    SELECT
        ranking, own_value AS "value", effective_rivals, count(*) AS n, sum(outranked_share) AS total,
        sum(within) AS within, sum(with_all) AS with_all
    FROM placed
    GROUP BY ALL
),
sides AS MATERIALIZED (
    SELECT
        ranking, "value", effective_rivals, n, (sum(n) OVER everyone - n)::BIGINT AS n_others, total / n AS rate,
        (sum(total) OVER everyone - total) / nullif(n_others, 0) AS others_rate,
        within / n / n - 2 * (with_all - within) / n / nullif(n_others, 0)
            + (sum(with_all) OVER everyone - 2 * with_all + within) / nullif(n_others, 0) / n_others AS lesser_shares
    FROM cells
    WINDOW everyone AS (PARTITION BY ranking)
),
units AS (
    SELECT
        ranking, "value", unit,
        count(*) FILTER (own_value = "value") AS size, count(*) - size AS other_size,
        sum(CASE WHEN own_value = "value" THEN outranked_share ELSE 0 END) AS total,
        sum(outranked_share) - total AS other_total
    FROM images JOIN sides USING (ranking)
    WHERE unit >= 0
    GROUP BY ranking, "value", unit
    UNION ALL
    SELECT
        ranking, "value", unit, (own_value = "value")::INT AS size, 1 - size,
        size * outranked_share, (1 - size) * outranked_share
    FROM images JOIN sides USING (ranking)
    WHERE unit < 0
),
pulls AS (
    SELECT
        ranking, "value", size, other_size, unit_influence(total, size, rate, n) AS pull,
        unit_influence(other_total, other_size, others_rate, n_others) AS other_pull
    FROM units JOIN sides USING (ranking, "value")
),
spread AS (
    SELECT
        ranking, "value", count(*) FILTER (size > 0) AS n_units, count(*) FILTER (other_size > 0) AS n_other_units,
        sum(size * size) AS squares, nullif(sum(other_size * other_size), 0) AS other_squares,
        sum(pull * pull) AS variance, sum(other_pull * other_pull) AS other_variance,
        sum(pull * other_pull) AS covariance
    FROM pulls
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
        z_squared() * greatest(lesser_shares - (rate - others_rate) ** 2, 0) / effective_rivals AS of_rivals
    FROM scaled
)
SELECT
    run_id, dataset, model, prompt, method, query, "value", n, n_units, n_others, n_other_units,
    CASE WHEN n_others > 0 THEN rate END AS misrank_rate, others_rate, gap,
    CASE WHEN n_others > 0 THEN greatest(gap - sqrt(of_rivals + greatest(
        down ** 2 + other_up ** 2 - 2 * correlation * least(down, error) * least(other_up, other_error), 0
    )), -1) END AS ci_low,
    CASE WHEN n_others > 0 THEN least(gap + sqrt(of_rivals + greatest(
        up ** 2 + other_down ** 2 - 2 * correlation * least(up, error) * least(other_down, other_error), 0
    )), 1) END AS ci_high
FROM reaches
JOIN audited_queries ON ranking = hash(run_id, method, query);

-- A curve is exact up to `corners` images. Past that, it joins evenly spaced points of the exact one.
CREATE MACRO roc_curves_by(grouped_by, slice := true, corners := 250) AS TABLE
WITH placed AS (
    SELECT
        *, rank() OVER upwards - 1 AS below, count(*) OVER upwards AS up_to, row_number() OVER upwards - 1 AS place,
        count(*) OVER (PARTITION BY ranking, "value") AS n
    FROM ranked_images(grouped_by, slice := slice)
    WINDOW upwards AS (PARTITION BY ranking, "value" ORDER BY score)
),
points AS (
    SELECT DISTINCT
        ranking, "value",
        unnest([0, 1 - rivals_up_to / n_rivals, 1 - rivals_below / n_rivals, 1]) AS fpr,
        unnest([0, 1 - up_to / n, 1 - below / n, 1]) AS tpr
    FROM placed
    WHERE n <= corners OR place = round(round(place * (corners - 1) / (n - 1)) * (n - 1) / (corners - 1))
)
SELECT
    run_id, dataset, model, prompt, method, query, "value",
    row_number() OVER (PARTITION BY ranking, "value" ORDER BY fpr, tpr) AS point, fpr, tpr
FROM points
JOIN audited_queries ON ranking = hash(run_id, method, query)
