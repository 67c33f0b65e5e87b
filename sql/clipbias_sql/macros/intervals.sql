-- The macros say CASE and never if(), which an older client cannot read from an exported file.
-- The formulas of the 95% intervals are those of clipbias/auditing/formulas.py.
$FORMULAS

CREATE MACRO z_squared() AS $Z::DOUBLE ** 2;

-- The mean square of a unit's influence, for units whose totals vary by `scatter`.
CREATE MACRO unit_variance(total, size, scatter, mean, n) AS
unit_influence(sqrt((total - size * mean) * (total - size * mean) + size * scatter), size, 0, n) ** 2
