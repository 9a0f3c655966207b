"""A build hook that puts the Snakefile and its folders into a wheel. An editable install uses the checkout's."""

from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

SHIPPED = ["Snakefile", "config.yaml", "workflow/rules", "profiles", "resources", "envs"]


class ShipWorkflow(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version != "editable":
            build_data["force_include"].update({name: f"routeprobe/shipped/{name}" for name in SHIPPED})
