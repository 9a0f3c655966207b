"""The claim browser of a large study in Chromium, beside that of a small one."""

import json
from collections.abc import Iterator
from pathlib import Path

from tests import chromium, tiny_models

from benchmarks.browser_answers import answers, wait_after
from benchmarks.harness import Bench, Seconds, claim_records, require, snakemake

TEXTS = ("markdown", "csv", "latex")


def browser(bench: Bench) -> Iterator[str]:
    """For each size of study, the page's size and the wait after each action."""
    model = tiny_models.build("qwen2_5_vl", bench.scratch / "browser-model")
    for count in (100, 2000):
        page = _make_page(bench.scratch / f"browser-{count}", model, count)
        waits = ", ".join(f"{action} {seconds}" for action, seconds in _waits(page, count).items())
        yield f"{count} claims x 5 formats: {page.stat().st_size / 1e6:.1f} MB; {waits}"
    yield from answers(bench)


def _make_page(folder: Path, model: Path, count: int) -> Path:
    """Run a study and give its page. Four formats are text, which weighs most: the page holds it for the search."""
    folder.mkdir()
    (folder / "claims.json").write_text(json.dumps(claim_records(count)))
    config = {
        "output": "results",
        "dataset": {"source": "custom", "path": "claims.json"},
        "models": ["tiny"],
        "model_registry": {"tiny": {"checkpoint": str(model), "layers": 4, "gpus": 0}},
        "formats": ["basic_chart", "table", *TEXTS],
        "format_registry": {name: {"text": name} for name in TEXTS},
        "chain_of_thought": False,
        "generation": {"max_new_tokens": 8},
        "probe": {"folds": 5},
        "controls": {"enabled": False},
        "diagnosis": {"enabled": False},
    }
    snakemake(config, folder, "results/claims.html")
    return folder / "results/claims.html"


def _waits(path: Path, count: int) -> dict[str, Seconds]:
    """The wait after each action."""
    with chromium.launched() as launched, chromium.new_page(launched) as page:
        actions = {
            "open": lambda: page.goto(path.as_uri()),
            "filter": lambda: page.select_option("#outcome", "wrong"),
            "another claim": lambda: page.click("#list li:last-child a"),
            # Words that no claim holds make the search read every text to its end, alone and then gathered.
            "search": lambda: page.fill("#search", "no such words"),
        }
        waits = {name: wait_after(page, action) for name, action in actions.items()}
        require(page.inner_text("#count").endswith(f"of {count} claims"), "the page lacks claims")
    return waits
