-- One row: an image or a caption that is in its dataset, under one model that has a vector of it.
WITH models AS (
    SELECT dataset, encoder, arg_max(model, finished_at) AS model
    FROM lake_runs
    WHERE job = 'embed' AND status = 'finished'
    GROUP BY ALL
),
listed AS (
    SELECT item.*, encoder, model
    FROM lake_items AS item
    JOIN present_listings USING (dataset)
    JOIN models USING (dataset)
    WHERE added_in <= listing AND coalesce(removed_in > listing, true)
)
SELECT
    listed.* REPLACE (attributes::JSON AS attributes),
    content_hash, "precision", token_count, truncated, vector
FROM lake_vectors
JOIN listed USING (encoder, content_key)
