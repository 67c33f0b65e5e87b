-- One row: a group's inputs, and how many were embedded, rejected, or embedded without a profession.
-- A null value stands for the items that have no label for the attribute.
WITH latest AS (
    SELECT run_id, dataset, model
    FROM shown_runs
    WHERE run_id IN (SELECT run_id FROM lake_coverage)
    QUALIFY row_number() OVER (PARTITION BY dataset, encoder ORDER BY shown_at DESC) = 1
)
SELECT
    run_id, dataset, model, modality, attribute, value,
    embedded + rejected AS inputs, embedded, rejected, unlabelled
FROM lake_coverage
JOIN latest USING (run_id)
