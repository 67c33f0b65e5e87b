-- The macros say CASE and never if(), which an older client cannot read from an exported file.
-- The parts of the 95% score intervals. docs/auditing.md says how they fit together.
CREATE MACRO z_squared() AS 1.959963984540054::DOUBLE ** 2;

-- How far an interval reaches from a rate, away from the end of 0..1 that the rate is `origin` from.
CREATE MACRO score_reach(origin, seen, unseen) AS (
    sqrt(
        (seen * origin - unseen * (1 - origin)) ** 2 + 4 * (1 / z_squared() + unseen) * seen * origin * (1 - origin)
    ) - (seen * origin - unseen * (1 - origin))
) / (2 * (1 / z_squared() + unseen));

CREATE MACRO unseen_dispersion(seen, n) AS least(greatest(1.2 * seen, 0.3 + 2.5 / n), 1);

-- A unit's pull on a mean of n rows, of which it has `size` that add up to `total`.
CREATE MACRO unit_influence(total, size, mean, n) AS (total - size * mean) / sqrt(n::DOUBLE * greatest(n - size, 1));

-- The mean square of that, for units whose totals vary by `scatter`.
CREATE MACRO unit_variance(total, size, scatter, mean, n) AS
((total - size * mean) * (total - size * mean) + size * scatter) / (n::DOUBLE * greatest(n - size, 1));

-- The mean's variance, as a share of what trials of all or nothing would have.
CREATE MACRO own_dispersion(variance, rate, effective, units) AS
CASE WHEN units > 1 THEN least(effective * variance / greatest(rate * (1 - rate), 1e-12), 1) ELSE 1 END
