"""The docs' examples work, and their links and lists are whole."""

import re

import pandas as pd
import pytest
import yaml
from helpers import ROOT, change, real_run

from routeprobe.analyses import all_outputs
from routeprobe.config.parse import parse_settings
from routeprobe.outputs.kinds import Figure, Table

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere_and_settings_are_valid(page):
    for name, anchor in re.findall(r"\]\(([^)#:]*)(?:#([^)]*))?\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", one).lower().replace(" ", "-") for one in headings]
    for block in blocks(page, "yaml"):
        parse_settings({"dataset": {"source": "custom", "path": "claims.csv"}} | yaml.safe_load(block))


def test_every_table_and_figure_is_listed():
    listed = (ROOT / "docs/outputs.md").read_text()
    assert not [one.name for one in all_outputs() if isinstance(one, Table | Figure) and f"`{one.name}`" not in listed]


def test_a_new_table_and_a_new_intervention_are_one_file_each(checkout):
    package = checkout / "workflow/routeprobe"
    for block in blocks(ROOT / "docs/development.md", "python")[:2]:
        (package / block.split()[1]).write_text(block)
    settings = package / "config/methods.py"
    settings.write_text(settings.read_text().replace("    knockout:", "    skip_last: bool = False\n    knockout:"))
    change(checkout, interventions={"skip_last": True}, formats=["table"], controls={"enabled": False})
    real_run(checkout, "my results/tables/prompt_lengths.md", "my results/tables/skip_last.csv")
    assert pd.read_csv(checkout / "my results/tables/prompt_lengths.csv")["longest"].item() > 100
    assert 0 <= pd.read_csv(checkout / "my results/tables/skip_last.csv")["auroc"].item() <= 1
