"""The report in Chromium, at the sizes of a laptop and of a phone."""

from contextlib import contextmanager

import pytest
from chromium import EXECUTABLE, launched, new_page

LAPTOP, PHONE = {"width": 1280, "height": 720}, {"width": 375, "height": 667}
needs_chromium = pytest.mark.skipif(not EXECUTABLE, reason="chromium is not installed")


@contextmanager
def opened(path, size=LAPTOP):
    with launched() as browser, new_page(browser, viewport=size) as page:
        page.goto(path.as_uri())
        yield page


def first_screen(page, size):
    """The text of the elements that can be read whole without scrolling."""
    page.set_viewport_size(size)
    return page.evaluate(
        """() => [...document.querySelectorAll("h1, h2, p, li:not(:has(li))")].filter(element => {
            const box = element.getBoundingClientRect();
            return element.checkVisibility() && box.bottom <= innerHeight && box.right <= innerWidth;
        }).map(element => element.innerText).join("\\n")"""
    )


def visible_links(page):
    """Their addresses, with every folded part open."""
    page.evaluate("document.querySelectorAll('details').forEach(folded => folded.open = true)")
    return page.evaluate("[...document.links].filter(link => link.checkVisibility()).map(link => link.href)")
