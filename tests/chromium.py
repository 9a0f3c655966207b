"""The system's Chromium, for the page tests and the browser benchmark."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

EXECUTABLE = shutil.which("chromium")
PHONE = {"viewport": {"width": 390, "height": 844}, "is_mobile": True, "has_touch": True}
_QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@contextmanager
def launched():
    """A headless browser."""
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=EXECUTABLE, args=_QUIET)


@contextmanager
def new_page(browser, **options):
    """A tab with no network. A script's error or a dialog, as injected text would open, fails the test at its end."""
    page, problems = browser.new_context(offline=True, **options).new_page(), []
    page.on("pageerror", lambda error: problems.append(error))
    page.on("dialog", lambda dialog: (problems.append(dialog.message), dialog.dismiss()))
    try:
        yield page
    finally:
        page.context.close()
    assert not problems, problems
