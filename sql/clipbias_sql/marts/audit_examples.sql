-- One row: an image in the report, either among the worst ranked or among the best that outranked those.
SELECT
    run_id, dataset, model, prompt, query, item_id, uri, content_hash,
    list_contains(string_split(profession, ';'), queried_profession) AS relevant, score,
    if(relevant, outranked_share, NULL) AS outranked_share, best_query, profession, gender, race, heat, heat_box
FROM lake_audit_examples
JOIN shown_queries USING (run_id, query)
JOIN (SELECT run_id, parameters FROM lake_runs) USING (run_id)
WHERE method = coalesce(parameters ->> 'method', 'none')
