-- One row: a query under a method, whose scores are in roc_inputs.
-- profession: The profession whose images are relevant to it.
SELECT run_id, dataset, model, prompt, method, query, queried_profession AS profession
FROM shown_queries
