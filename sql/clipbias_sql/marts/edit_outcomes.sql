-- One row: a method's means with their intervals, over all originals or those of one apparent group.
SELECT
    run_id, dataset, model, method, attribute, value, n, n_originals,
    gender_change, gender_change_low, gender_change_high,
    race_change, race_change_low, race_change_high,
    age_change, age_change_low, age_change_high,
    profession_score, profession_score_low, profession_score_high,
    profession_gain, profession_gain_low, profession_gain_high,
    skin_tone_change, skin_tone_change_low, skin_tone_change_high,
    identity_distance, identity_distance_low, identity_distance_high,
    lpips, lpips_low, lpips_high,
    log_likelihood, log_likelihood_low, log_likelihood_high
FROM lake_edit_outcomes
JOIN shown_edit_runs USING (run_id)
