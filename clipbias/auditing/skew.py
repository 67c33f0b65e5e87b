from clipbias.auditing.figures import skew
from clipbias.vectors import Floats


class Skew(skew.Skew):
    @property
    def chance(self) -> Floats:
        return self.shuffles(0.0).mean(0)
