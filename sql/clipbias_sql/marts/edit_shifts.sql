-- One row: what a query and a method did to the originals of one apparent group.
WITH readings AS (
    SELECT
        run_id, dataset, model, query, method, years_older, gender_change, race_change, profession_gain,
        unnest(['apparent_gender', 'apparent_race']) AS attribute,
        unnest([apparent_gender, apparent_race]) AS value,
        unnest([edited_gender, edited_race]) AS edited
    FROM edits
    WHERE status = 'done'
),

counted AS (
    SELECT *, count(*) OVER (PARTITION BY run_id, query, method, attribute, value, edited) AS n_alike
    FROM readings
)

SELECT
    run_id, dataset, model, query, method, attribute, value,
    count(*) AS n,
    sum((edited <> value)::INTEGER)::BIGINT AS n_changed,
    first(edited ORDER BY n_alike DESC, edited) FILTER (edited <> value) AS changed_to,
    max(n_alike) FILTER (edited <> value) AS n_changed_to,
    avg(years_older) AS years_older,
    avg(gender_change) AS gender_change,
    avg(race_change) AS race_change,
    avg(profession_gain) AS profession_gain
FROM counted
GROUP BY ALL
