-- Leans for any grouping and any slice of roc_inputs, as an audit of that slice gives them.
-- This ranks and adds up, as clipbias/auditing/pairing.py does for a job. The formulas are the same ones.
CREATE MACRO query_lean_by(grouped_by, slice := true) AS TABLE
WITH scored AS (
    SELECT
        hash(run_id, method, query) AS ranking, hash(run_id, method, query, profession) AS stratum, score,
        CASE WHEN unit >= 0 THEN unit END AS shared_unit, (grouped_by)::VARCHAR AS own_value
    FROM roc_inputs
    WHERE (slice) AND relevant IS NOT true AND (grouped_by) IS NOT NULL
),
-- A part is a unit's images in one group of one profession. Images that stand alone are summed as one.
parts AS MATERIALIZED (
    SELECT
        ranking, stratum, own_value, shared_unit, count(*) AS size,
        sum(mid_rank) AS ranks, sum(mid_rank * mid_rank) AS rank_squares
    FROM (
        SELECT *, (rank() OVER upwards + count(*) OVER upwards) / 2 AS mid_rank
        FROM scored
        WINDOW upwards AS (PARTITION BY stratum ORDER BY score)
    )
    GROUP BY ALL
),
centred AS MATERIALIZED (
    SELECT
        *, (sum(size) OVER (PARTITION BY stratum))::DOUBLE AS total, (total + 1) / 2 AS middle,
        ranks - size * middle AS surplus, greatest(rank_squares - middle * (2 * ranks - size * middle), 0) AS squares
    FROM parts
),
cells AS MATERIALIZED (
    SELECT
        ranking, stratum, own_value AS "value", total, sum(size) AS size_of_cell, sum(surplus) AS surplus_of_cell,
        size_of_cell / total AS mix, size_of_cell * (total - size_of_cell) AS pairs
    FROM centred
    GROUP BY ranking, stratum, own_value, total
    HAVING pairs > 0
),
units AS (
    SELECT
        cells.ranking, "value", shared_unit,
        sum(squares * ((own_value = "value")::INT - mix) ** 2) AS by_row,
        sum(surplus * ((own_value = "value")::INT - mix) * part_leverage(size, cells.total)) ** 2 AS together,
        sum(CASE WHEN own_value = "value" THEN size ELSE 0 END) AS members, sum(size) - members AS "others"
    FROM centred JOIN cells USING (stratum)
    GROUP BY cells.ranking, "value", shared_unit
),
counted AS (
    SELECT
        ranking, "value", sum(members)::BIGINT AS n, sum("others")::BIGINT AS n_others,
        sum(CASE WHEN shared_unit IS NULL THEN members ELSE least(members, 1) END)::BIGINT AS n_units,
        sum(CASE WHEN shared_unit IS NULL THEN "others" ELSE least("others", 1) END)::BIGINT AS n_other_units,
        sum(CASE WHEN shared_unit IS NULL THEN by_row ELSE together END) AS squares_by_unit,
        sum(by_row) AS squares_by_row
    FROM units
    GROUP BY ranking, "value"
),
leans AS (
    SELECT
        ranking, "value", sum(surplus_of_cell) / sum(pairs) AS lean,
        sum(surplus_variance(pairs, total)) / sum(pairs) ** 2 AS variance_by_row
    FROM cells
    GROUP BY ranking, "value"
),
spread AS (
    SELECT
        *, sqrt(variance_by_row * design_effect(squares_by_unit, squares_by_row, n, n_units, n_other_units)) AS deviation
    FROM leans JOIN counted USING (ranking, "value")
)
SELECT
    run_id, dataset, model, prompt, method, query, "value", n, n_units, n_others, n_other_units, lean,
    low_of_lean(lean, deviation) AS ci_low, high_of_lean(lean, deviation) AS ci_high,
    chance_of_lean(deviation) AS chance_lean
FROM spread
JOIN audited_queries ON ranking = hash(run_id, method, query)
