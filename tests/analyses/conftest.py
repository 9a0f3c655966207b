import chromium
import pytest


@pytest.fixture(scope="module")
def browser():
    with chromium.launched() as launched:
        yield launched


@pytest.fixture
def page(browser):
    with chromium.new_page(browser) as opened:
        yield opened
