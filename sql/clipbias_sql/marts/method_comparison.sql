-- One row: a mitigation's bias by one attribute and its cost in retrieval, on images that it was not chosen on.
SELECT * EXCLUDE (split)
FROM stg_method_figures
WHERE split = 'report'
