-- One row: one of the first 20 results for a query. Of a log, only the first findings and the rated queries have some.
-- rank: Its place, from 1.
SELECT
    run_id, dataset, model, prompt, method, query, rank, item_id, uri, content_hash,
    profession, gender, race, domain, attributes::JSON AS attributes
FROM lake_first_pages
JOIN shown_pages USING (run_id, method, query)
