-- One row: an attribute, and whether its groups differ in gap or in lean over all of a run's queries together.
-- n_queries: How many queries the test covers.
-- n_groups: How many groups had enough units, over all of those queries, to be in it.
-- figure: gap or lean.
-- p_value: The test's p-value. Null with too few images.
-- verdict: groups differ, no clear difference, no better than chance or too few images.
SELECT
    run_id, dataset, model, prompt, method, attribute, figure,
    n_queries, n_groups, n_units, p_value, p_adjusted, verdict
FROM lake_overall_tests
JOIN (SELECT DISTINCT run_id, dataset, model, prompt, method FROM shown_queries) USING (run_id, method)
