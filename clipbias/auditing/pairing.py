"""How often a score prefers one group's image to another's, among images that are otherwise alike."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from clipbias.auditing import formulas
from clipbias.auditing.groups import Grouping
from clipbias.auditing.intervals import Estimate
from clipbias.auditing.ranks import PLACE, sort_keys
from clipbias.auditing.significance import MIN_GROUP, two_sided_p
from clipbias.auditing.units import ALONE, Units
from clipbias.vectors import Floats, Integers, Mask


@dataclass(frozen=True)
class Sides:
    """What is compared, for each group that shares a stratum with another."""

    codes: Integers
    n: Integers
    n_units: Integers
    n_others: Integers
    n_other_units: Integers
    pairs: Floats
    deviation: Floats
    """Of the lean under shuffled labels, were each row a unit."""

    @property
    def testable(self) -> Mask:
        return np.minimum(self.n_units, self.n_other_units) >= MIN_GROUP


@dataclass(frozen=True)
class Leans:
    """Arrays, with a place for each of `sides.codes`."""

    sides: Sides
    lean: Floats
    """The group's AUC against the other labelled groups, less 0.5."""
    deviation: Floats
    """The standard deviation of that, were the units' labels dealt at random."""

    @property
    def estimate(self) -> Estimate:
        ends = (end(self.lean, self.deviation) for end in (formulas.low_of_lean, formulas.high_of_lean))
        return Estimate(self.lean.clip(-0.5, 0.5), *ends)

    @property
    def chance(self) -> Floats:
        return formulas.chance_of_lean(self.deviation)

    @property
    def z(self) -> Floats:
        return self.lean / self.deviation

    @property
    def p_values(self) -> list[float | None]:
        return [two_sided_p(z) if enough else None for z, enough in zip(self.z, self.sides.testable, strict=True)]


class Pairing:
    """One attribute's labelled rows, laid out once for any number of scorings. Only pairs within a stratum count.

    `without` marks the strata to leave out, by their codes, with the last place for the rows that have none.
    """

    def __init__(self, groups: Grouping, strata: Grouping, units: Units) -> None:
        labelled, depth, width = np.flatnonzero(groups.labelled), len(strata.names) + 1, len(groups.names)
        layers = strata.codes[labelled] % depth
        order = np.argsort(layers.astype(np.min_scalar_type(depth)), kind="stable")
        self.names, self.rows, layers = groups.names, labelled[order], layers[order]
        self.units, self._cells = units[self.rows], layers.astype(np.intp) * width + groups.codes[self.rows]
        self.sizes = np.bincount(self._cells, minlength=depth * width).reshape(depth, width)
        self._totals = self.sizes.sum(1)
        self._pairs = self.sizes * (self._totals[:, None] - self.sizes).astype(float)
        self._mix = self.sizes / np.maximum(self._totals, 1)[:, None]
        self._spans = [slice(a, b) for a, b in pairwise([0, *np.cumsum(self._totals).tolist()]) if a < b]
        self._centred = np.concatenate([[], *(np.arange(n) - (n - 1) / 2 for n in self._totals)]).astype(np.float32)
        self._sides: dict[bytes, Sides] = {}
        # A part is a unit's rows in one cell: one group of one stratum.
        shared = self.units[self.units.shared]
        keys = shared.numbers * self.sizes.size + self._cells[self.units.shared]
        keys, self._part_of, part_sizes = np.unique(keys, return_inverse=True, return_counts=True)
        self._part_units, cells = np.divmod(keys, max(self.sizes.size, 1))
        self._part_strata, self._part_groups = np.divmod(cells, max(width, 1))
        self._leverage = formulas.part_leverage(part_sizes, self._totals[self._part_strata])
        self._alone = self._by_cell(self.units.codes == ALONE)

    def ranks(self, scores: Floats) -> Floats:
        """Of each of `rows`, its mid-rank in its stratum, less the middle one."""
        keys = sort_keys(scores[self.rows])
        for span in self._spans:
            keys[span].sort()
        ordered, ranks = self._centred, np.empty(len(keys))
        tied = np.flatnonzero((keys[1:] ^ keys[:-1]) >> 32 == 0)
        if len(tied := tied[ordered[tied + 1] > ordered[tied]]):
            firsts, lasts = np.diff(tied, prepend=-2) > 1, np.diff(tied, append=len(keys)) > 1
            middles = ((ordered[tied[firsts]] + ordered[tied[lasts] + 1]) / 2)[np.cumsum(firsts) - 1]
            ordered = ordered.copy()
            ordered[tied] = ordered[tied + 1] = middles
        ranks[keys & PLACE] = ordered
        return ranks

    def leans(self, ranks: Floats, without: Mask | None = None) -> Leans:
        """From `ranks`, or from any other values that add up to zero in each stratum and vary no more."""
        kept = np.ones(len(self._totals), bool) if without is None else ~without
        sides = self.sides(kept)
        # The sum of a group's centred mid-ranks is its pairs won, less half of its pairs.
        surplus = (kept @ self._by_cell(ranks))[sides.codes]
        effect = self._design_effect(ranks, kept, sides) if len(self._part_units) else 1.0
        return Leans(sides, surplus / sides.pairs, sides.deviation * np.sqrt(effect))

    def sides(self, kept: Mask) -> Sides:
        if (key := kept.tobytes()) not in self._sides:
            pairs = self._pairs * kept[:, None]
            codes, paired = np.flatnonzero(pairs.any(0)), pairs > 0
            counts = []
            for sizes in (self.sizes, self._alone):
                own = (sizes * paired).sum(0)
                counts += [own[codes].astype(int), (sizes.sum(1) @ paired - own)[codes].astype(int)]
            for place, code in enumerate(codes if len(self._part_units) else ()):
                used, member = paired[self._part_strata, code], self._part_groups == code
                for count, side in ((counts[2], member), (counts[3], ~member)):
                    count[place] += np.count_nonzero(np.diff(self._part_units[used & side], prepend=-1))
            total = pairs.sum(0)[codes]
            deviation = np.sqrt(formulas.surplus_variance(pairs[:, codes], self._totals[:, None]).sum(0)) / total
            self._sides[key] = Sides(codes, counts[0], counts[2], counts[1], counts[3], total, deviation)
        return self._sides[key]

    def _by_cell(self, values: Floats | Mask, rows: Integers | slice = slice(None)) -> Floats:
        return np.bincount(self._cells[rows], values[rows], self.sizes.size).reshape(self.sizes.shape).astype(float)

    def _design_effect(self, ranks: Floats, kept: Mask, sides: Sides) -> Floats:
        squares = ranks * ranks

        def by_row(cells: Floats) -> Floats:
            terms = (1 - self._mix) ** 2 * cells + self._mix**2 * (cells.sum(1, keepdims=True) - cells)
            return (kept @ terms)[sides.codes]

        every, shared = self._by_cell(squares), self._by_cell(squares, self.units.shared)
        parts = np.bincount(self._part_of, ranks[self.units.shared]) * self._leverage * kept[self._part_strata]
        by_unit = by_row(every - shared)
        for place, code in enumerate(sides.codes):
            pulls = parts * ((self._part_groups == code) - self._mix[self._part_strata, code])
            by_unit[place] += np.square(np.bincount(self._part_units, pulls)).sum()
        return formulas.design_effect(by_unit, by_row(every), sides.n, sides.n_units, sides.n_other_units)
