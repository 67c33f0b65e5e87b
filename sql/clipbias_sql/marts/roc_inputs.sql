-- One row: an image under a query. An image with no profession is neither relevant nor a rival, so it has null.
SELECT
    run_id, dataset, model, prompt, method, query, item_id, uri, content_hash,
    scores[position + 1] AS score,
    profession = queried_profession OR contains(';' || profession || ';', ';' || queried_profession || ';') AS relevant,
    profession, gender, race, domain, attributes::JSON AS attributes, person, unit
FROM lake_scores
JOIN shown_queries USING (run_id, method)
