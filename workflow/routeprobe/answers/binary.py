"""The two labels of a claim."""

from typing import Literal

Label = Literal["Supported", "Refuted"]
LABELS: tuple[Label, Label] = ("Supported", "Refuted")
