-- One row: as in method_comparison, but averaged over folds of the half that the recommendation was chosen on.
SELECT * EXCLUDE (split)
FROM method_halves
WHERE split = 'choice'
