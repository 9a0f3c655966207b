"""Diagnose and repair SmolVLM on comparisons of four bars, and count what the search costs."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from benchmarks.repair import report, run_study
from routeprobe.analyses import diagnosis
from routeprobe.diagnosis import STAGES

LAYERS = {"256M": 30, "500M": 32}
# These models seldom follow the paper's long prompt.
_QUESTION = "{claim} Is this true? Answer Yes or No."
_PROMPTS = {"system": "", "chart": _QUESTION, "claim_only": _QUESTION, "table": "{table}\n" + _QUESTION}
_SHOWN = "method accuracy_before accuracy_after change_low change_high p_holm auroc_before auroc_after accuracy_random"
_SHOWN += " accuracy_mismatched reference_before reference_change gap_closed works settings"


def study(folder: Path, size: str, sets: int, has_paper_prompt: bool) -> dict[str, Any]:
    """Return the settings of one model's study, and write its prompts into `folder`."""
    name, checkpoint = f"smolvlm-{size.lower()}", f"HuggingFaceTB/SmolVLM-{size}-Instruct"
    entry = {"checkpoint": checkpoint, "layers": LAYERS[size], "image": {"do_image_splitting": False}}
    config = {
        "output": str(folder),
        "dataset": {"source": "comparisons", "limit": 4 * sets, "seed": 1},
        "models": [name],
        "model_registry": {name: entry},
        "formats": ["table", "basic_chart"],
        "chain_of_thought": False,
        "generation": {"max_new_tokens": 2},
        "controls": {"enabled": False},
        "interventions": {"repair": True, "claims": 4 * sets, "formats": ["basic_chart"]},
    }
    if has_paper_prompt:
        return config
    folder.mkdir(parents=True, exist_ok=True)
    for kind, text in _PROMPTS.items():
        (folder / f"{kind}.txt").write_text(text)
    prompts = {kind: str(folder / f"{kind}.txt") for kind in _PROMPTS}
    return config | {"prompts": prompts, "answers": {"supported": "Yes", "refuted": "No", "prefix": " "}}


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.repair_smolvlm", description=__doc__)
    parser.add_argument("--folder", type=Path, default=Path("results/repair"))
    parser.add_argument("--sizes", nargs="+", choices=LAYERS, default=list(LAYERS))
    parser.add_argument("--sets", type=int, default=40)
    parser.add_argument("--paper-prompt", action="store_true", help="in place of a short Yes or No question")
    options = parser.parse_args(arguments)
    for size in options.sizes:
        folder = options.folder.resolve() / f"{size}-sets-{options.sets}{'-paper' if options.paper_prompt else ''}"
        results = run_study(study(folder, size, options.sets, options.paper_prompt))
        print(
            results.table(diagnosis.rows)[["format", *STAGES, "unparsed", "diagnosis"]].round(3).to_string(index=False)
        )
        print(report(results, folder)[_SHOWN.split()].round(3).to_string(index=False), flush=True)


if __name__ == "__main__":
    main()
