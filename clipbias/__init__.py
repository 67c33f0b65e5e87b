"""The methods of clipbias: arrays and tensors in and out. Jobs are in `clipbias_flows`."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from clipbias.debiasing.fix_file import load_fix as load_fix


def __getattr__(name: str) -> Any:
    """`load_fix` is imported on first use, which keeps NumPy out of `--help`."""
    if name != "load_fix":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from clipbias.debiasing.fix_file import load_fix

    return load_fix
