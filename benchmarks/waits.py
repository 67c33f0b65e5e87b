"""The places where users wait, each beside a baseline from the same run and the ratio that is aimed for."""

from benchmarks import encoding, history, ingesting, jobs, search, siglip
from benchmarks.measuring import header, row

_MEASURES = (
    encoding.against_openvino,
    siglip.against_their_libraries,
    encoding.first_use,
    search.warm_search,
    ingesting.waits,
    jobs.waits,
    history.audit_after_many,
)


def main() -> None:
    header("where users wait", "seconds", "baseline", "its seconds", "x baseline", "target", "met", "")
    for measure in _MEASURES:
        for title, ours, baseline, theirs, target, remark in measure():
            met = "yes" if theirs / ours >= target else "no"
            row(title, f"{ours:.3g}", baseline, f"{theirs:.3g}", theirs / ours, float(target), met, remark)
