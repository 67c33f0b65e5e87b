-- One row: an image under its own profession, and the share of other professions' images that outrank it.
SELECT
    shown.run_id, dataset, model, shown.method, query, item_id, uri, content_hash,
    scores[position + 1] AS score,
    outranked_share, best_query, gender, race, domain, attributes::JSON AS attributes
FROM lake_scores AS scored
JOIN shown_queries AS shown
    ON scored.run_id = shown.run_id AND scored.method = shown.method AND scored.profession = shown.query
WHERE outranked_share IS NOT NULL
