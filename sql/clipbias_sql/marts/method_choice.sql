-- One row: as in method_comparison, but on the images that the recommendation was chosen on, which flatter it.
SELECT * EXCLUDE (split)
FROM stg_method_figures
WHERE split = 'choice'
