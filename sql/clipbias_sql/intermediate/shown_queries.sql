-- One row: a query of `shown_searches` that has a score for every image.
SELECT run_id, dataset, model, prompt, method, query, queried_profession, position
FROM shown_searches
WHERE position IS NOT NULL
