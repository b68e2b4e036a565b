"""Renders the reports' templates."""

import functools
from typing import Any

import jinja2

from kosumi.monitoring.report.charts import HEIGHT, WIDTH
from kosumi.monitoring.snapshot import format_duration


def render_template(template_name: str, **variables: Any) -> str:
    return _create_environment().get_template(template_name).render(variables)


@functools.cache
def _create_environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("kosumi.monitoring.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    environment.filters["duration"] = format_duration
    environment.filters["grouped"] = lambda number: f"{number:,.0f}"
    environment.globals["plot"] = {"width": WIDTH, "height": HEIGHT}
    return environment
