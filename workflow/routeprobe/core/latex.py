"""Text that LaTeX prints as it stands."""

_SPECIAL = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "<": "$<$", ">": "$>$"}
_SPECIAL |= {character: f"\\{character}" for character in "&%$#_{}"}
_SPECIAL |= {"†": r"$^\dagger$", "−": "$-$", "–": "--", "|": "$|$"}


def escape_latex(text: str) -> str:
    """Return the text with each character that LaTeX would act on, or print as another, written as a command."""
    return "".join(_SPECIAL.get(character, character) for character in text)
