-- One row: an input that was not embedded.
WITH latest AS (
    SELECT items_run_id AS run_id, dataset, model
    FROM shown_runs
    WHERE job = 'embed' OR run_id = (SELECT run_id FROM chosen_run)
    QUALIFY row_number() OVER (PARTITION BY dataset, encoder ORDER BY shown_at DESC) = 1
)
SELECT run_id, dataset, model, item_id, modality, uri, caption, reason, profession, gender, race, domain
FROM lake_rejects
JOIN latest USING (run_id)
