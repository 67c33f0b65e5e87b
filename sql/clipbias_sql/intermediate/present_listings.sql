-- One row: a dataset, the number of its present listing, and of the last one that changed what figures rest on.
SELECT dataset, listing, (details ->> 'changed_in')::BIGINT AS changed_in
FROM lake_runs
WHERE job = 'embed' AND status = 'finished'
QUALIFY row_number() OVER (PARTITION BY dataset ORDER BY listing DESC) = 1
