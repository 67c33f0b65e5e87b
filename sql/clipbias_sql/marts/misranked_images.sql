-- One row: an image under a query that it is relevant to, and the share of other professions' images that outrank it.
WITH shares AS (
    SELECT *, profession AS query FROM lake_scores WHERE outranked_share IS NOT NULL
    UNION ALL BY NAME
    SELECT scored.* REPLACE (further.outranked_share AS outranked_share), further.query
    FROM lake_scores AS scored
    JOIN lake_further_shares AS further USING (run_id, method, item_id)
)
SELECT
    run_id, dataset, model, prompt, method, query, item_id, uri, content_hash,
    scores[position + 1] AS score,
    outranked_share, best_query, gender, race, domain, attributes::JSON AS attributes, person, unit
FROM shares
JOIN shown_queries USING (run_id, method, query)
