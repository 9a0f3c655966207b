"""What `routeprobe check` says of served models. It makes no request that is paid for."""

from collections.abc import Iterator
from contextlib import closing

from routeprobe.asking.responder import Unavailable
from routeprobe.config.models import ModelSettings
from routeprobe.plan.planner import Plan
from routeprobe.served.answers import count_unasked
from routeprobe.store.runs import Run


def served_lines(plan: Plan, most_trials: list[tuple[str, int | None]]) -> Iterator[str]:
    """Yield for each served model how many requests a run will make, and what would stop them."""
    served = [planned for planned in plan.runs.distinct if planned.run.entry.is_served]
    for name in dict.fromkeys(planned.run.model for planned in served):
        missing = [planned.run for planned in served if planned.run.model == name and planned.saved is None]
        trials = [count for model, count in most_trials if model == name]
        yield f"Requests to {name}: {_counts(plan, missing, trials)}"
        entries = [planned.run.entry for planned in served if planned.run.model == name and (missing or trials)]
        for entry in {entry.model_dump_json(): entry for entry in entries}.values():
            yield from _obstacles(name, entry)


def _counts(plan: Plan, runs: list[Run], trials: list[int | None]) -> str:
    if plan.dataset is None and runs:
        return (
            f"up to {len(runs)} for each claim{', and more for the trials' if trials else ''}. They can be counted "
            "once the dataset is here: `routeprobe run downloads` fetches it."
        )
    own, most = count_unasked(runs, plan.dataset) if plan.dataset else 0, sum(filter(None, trials))
    if not most:
        return f"{own:,}."
    unknown = " The trials need that many only if every answer is wrong." if runs else ""
    return f"{own:,} for its own answers, and at most {most:,} for the trials, so at most {own + most:,}.{unknown}"


def _obstacles(name: str, entry: ModelSettings) -> Iterator[str]:
    """These are notes and no faults, as a server is often started only for the run."""
    from routeprobe.served.server import Server

    try:
        with closing(Server(name, entry)) as server:
            if server.require_alive() == 401:
                fault = f"refuses the key in {entry.api_key_variable}" if entry.api_key_variable else "wants a key"
                yield f"Note: a run may stop now. {name}: {entry.endpoint} {fault} (401)."
    except Unavailable as error:
        yield f"Note: a run would stop now. {error}"
