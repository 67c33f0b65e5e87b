"""What an audit of an exported fix says about that file."""

from clipbias.debiasing.shift import MAX_SHIFT
from clipbias.encoding.prompts import prompt_in_words
from clipbias_flows.pages.section import Row


def findings(run: Row) -> list[str]:
    parameters, details = run["parameters"], run["details"]
    if "fix" not in parameters:
        return []
    origin, shift = details["fix_dataset"], details["shift"]
    found = [
        f"These figures are for queries under the fix {parameters['fix']} ({details['fix_method']}, "
        f"SHA-256 {parameters['fix_sha256'][:12]})."
    ]
    if shift is None:
        found.append("The file does not say what photos it was fitted on, so a shift from those cannot be checked.")
    elif shift > MAX_SHIFT:
        found.append(
            f"This dataset has shifted from the photos of {origin!r} that the fix was fitted on (shift {shift:.2f}, "
            f"where one collection stays under {MAX_SHIFT}). A fix does not carry over to another kind of photo: "
            "run `clipbias debias` on this dataset."
        )
    elif origin == run["dataset"]:
        found.append(
            f"The fix was made on {origin!r} on {details['fix_fitted_at']}. Any of those photos that are still here "
            "flatter it."
        )
    if details["fix_prompt"] not in (None, parameters["prompt"]):
        found.append(f"The fix was tried on queries that were encoded {prompt_in_words(details['fix_prompt'])}.")
    return found
