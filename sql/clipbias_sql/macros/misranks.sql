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
SELECT
    *, 1 - (rivals_below + rivals_up_to) / (2 * n_rivals) AS outranked_share,
    row_number() OVER (PARTITION BY ranking, "value" ORDER BY score) AS place
FROM among_rivals
JOIN rivals USING (ranking)
WHERE "value" IS NOT NULL;

CREATE MACRO misrank_rates_by(grouped_by, slice := true) AS TABLE
WITH ranked AS MATERIALIZED (FROM ranked_images(grouped_by, slice := slice))
SELECT run_id, dataset, model, prompt, method, query, figures.* EXCLUDE (ranking)
FROM rates_of_ranked('ranked') AS figures
JOIN audited_queries ON ranking = hash(run_id, method, query);

CREATE MACRO misrank_gaps_by(grouped_by, slice := true) AS TABLE
WITH ranked AS MATERIALIZED (
    SELECT *, outranked_share * (row_number() OVER upwards - 1) + sum(outranked_share) OVER upwards AS lesser_shares
    FROM ranked_images(grouped_by, slice := slice)
    WINDOW upwards AS (PARTITION BY ranking ORDER BY score ROWS BETWEEN CURRENT ROW AND UNBOUNDED FOLLOWING)
)
SELECT run_id, dataset, model, prompt, method, query, figures.* EXCLUDE (ranking)
FROM gaps_of_ranked('ranked') AS figures
JOIN audited_queries ON ranking = hash(run_id, method, query);

CREATE MACRO roc_curves_by(grouped_by, slice := true, corners := 250) AS TABLE
WITH ranked AS MATERIALIZED (FROM ranked_images(grouped_by, slice := slice))
SELECT
    run_id, dataset, model, prompt, method, query, "value",
    unnest(range(1, len(fpr) + 1)) AS point, unnest(fpr) AS fpr, unnest(tpr) AS tpr
FROM curves_of_ranked('ranked', corners := corners)
JOIN audited_queries ON ranking = hash(run_id, method, query)
