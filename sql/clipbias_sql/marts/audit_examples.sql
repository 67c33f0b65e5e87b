-- One row: an image in the report, either among the worst ranked or among the best that outranked those.
SELECT
    run_id, dataset, model, query, item_id, uri, content_hash, profession = query AS relevant, score,
    if(relevant, outranked_share, NULL) AS outranked_share, best_query, profession, gender, race, heat
FROM lake_audit_examples
JOIN shown_queries USING (run_id, query)
WHERE method = 'none'
