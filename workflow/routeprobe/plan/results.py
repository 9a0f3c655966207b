"""Open a model run's file, having checked that it is the one that the plan means."""

from routeprobe.activations import ClaimsView
from routeprobe.errors import InputError
from routeprobe.plan.fingerprints import is_current
from routeprobe.plan.study import Study


def open_result(
    study: Study, model: str, condition: str, kind: str = "extract", paired_only: bool = True
) -> ClaimsView:
    claims = ClaimsView(study.result(model, condition, kind), paired_only)
    if not is_current(claims.json_attribute("fingerprint"), study.run(model, condition, kind).settled_fingerprint):
        raise InputError(f"{claims.path} was made under other settings, perhaps by an earlier run's job. Run again.")
    return claims
