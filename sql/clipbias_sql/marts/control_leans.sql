-- One row: a group, and how far its images score higher for queries that are about no person.
-- controls: How many control queries there were.
-- lean: Their mean lean towards the group.
-- verdict: favoured, disfavoured, no clear lean or too few images.
SELECT
    run_id, dataset, model, prompt, method, attribute, value, controls,
    lean, ci_low, ci_high, p_value, p_adjusted, verdict
FROM lake_control_leans
JOIN shown_screenings USING (run_id)
