"""Text that LaTeX prints as it stands."""

_SPECIAL = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "<": "$<$", ">": "$>$"}
_SPECIAL |= {character: f"\\{character}" for character in "&%$#_{}"}
_SPECIAL |= {"†": r"$^\dagger$", "−": "$-$", "–": "--", "|": "$|$"}


def escape_latex(text: str) -> str:
    return "".join(_SPECIAL.get(character, character) for character in text)
