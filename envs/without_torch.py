"""Print the package's requirements, but for the libraries that only a model on this machine needs."""

import re
import sys
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[1]
sys.path.insert(0, str(ROOT / "workflow"))

from routeprobe.core.errors import MODEL_LIBRARIES  # noqa: E402

for requirement in tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]:
    if re.split(r"[^\w-]", requirement)[0] not in MODEL_LIBRARIES:
        print(requirement)
