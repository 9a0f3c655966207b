import chromium
import pytest


@pytest.fixture(scope="module")
def browser():
    with chromium.launched() as launched:
        yield launched


@pytest.fixture(scope="module")
def tab(browser):
    """A file's tests share it, as a new one costs more than most of them do. A script's error fails the last."""
    with chromium.new_page(browser) as opened:
        yield opened


@pytest.fixture
def page(tab):
    tab.goto("about:blank")  # An address that differs only after its # would keep the last test's page.
    return tab
