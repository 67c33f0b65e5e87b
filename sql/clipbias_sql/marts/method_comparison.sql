-- One row: a fix's gain by one attribute and its costs, on images that it was neither fitted nor chosen on.
SELECT * EXCLUDE (split)
FROM method_halves
WHERE split = 'report'
