-- One row: a group under a query of a log, and whether the query favours it by more than the least effect.
-- count: How often the query was searched for.
-- names_group: Whether the query asks for a group of this attribute, which makes it no finding.
-- harm: The kind of harm in being associated with the query, such as crime. Null for most queries.
-- lean: How often the query prefers the group's image to another group's of the same profession, less 0.5. Null for a list that was cut.
-- excess_lean: The lean less the control queries' mean lean. Null where there were no controls.
-- ci_low: The lower end of the 95% interval of excess_lean, or without one of lean, or without one of top_share.
-- ci_high: The upper end of that interval.
-- top_share: The group's share of the labelled images in the first k results.
-- expected_share: Its share of the query's relevant images, or of all images where it has none.
-- exposure_ratio: top_share over expected_share.
-- p_value: The chance of an effect this large, were the true one negligible.
-- p_adjusted: That, corrected by Benjamini and Hochberg's procedure over all of the run's queries.
-- verdict: favoured, disfavoured, no clear lean, names the group or too few images.
-- priority: 1 is the first to read. Null where there is no finding.
SELECT
    run_id, dataset, model, prompt, method, query, attribute, value, count, names_group, harm, n, n_units,
    lean, excess_lean, ci_low, ci_high, k, top_share, expected_share, exposure_ratio,
    p_value, p_adjusted, verdict, priority, lean_low, lean_high, exposure_ratio_low, exposure_ratio_high
FROM lake_query_findings
JOIN shown_screenings USING (run_id)
