"""Fill a page's template. Every value is escaped, so users' and models' text stays text."""

from pathlib import Path


def render(template: Path, **values: object) -> str:
    """Return the filled template, which may include others from its folder."""
    from jinja2 import Environment, FileSystemLoader, StrictUndefined

    environment = Environment(loader=FileSystemLoader(template.parent), autoescape=True, undefined=StrictUndefined)
    return environment.get_template(template.name).render(**values)
