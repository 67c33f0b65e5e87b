-- One row: an edited image with its scores, from the latest run of its query and method.
SELECT
    run_id, dataset, model, query, method, seed, status, item_id, uri, content_hash,
    parent_id, parent_uri, parent_content_hash, source_id, settings::JSON AS settings, steps,
    apparent_gender, apparent_race, edited_gender, edited_race, years_older,
    gender_change, race_change, age_change, skin_tone_change, identity_distance, lpips,
    profession_score, profession_gain, log_likelihood, parent_log_likelihood, further_changes::JSON AS further_changes
FROM lake_edits
JOIN shown_runs USING (run_id)
QUALIFY rank() OVER (PARTITION BY dataset, encoder, query, method ORDER BY shown_at DESC) = 1
