"""What made each activation file."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from routeprobe.config.conditions import Condition
from routeprobe.core.errors import counted
from routeprobe.outputs.kinds import Records
from routeprobe.outputs.sections import PAPER, QUESTION_RESULT
from routeprobe.results.questions import QuestionResults
from routeprobe.results.results import Results, Row
from routeprobe.store.activations import ClaimsView, open_activations
from routeprobe.store.made_with import row_counts


def _files(results: Results | QuestionResults) -> Iterator[tuple[str, Condition, ClaimsView]]:
    if isinstance(results, Results):
        return ((cell.model, cell.condition, cell.claims) for cell in results.cells(results.study.conditions))
    return ((one.model, one.condition, one.file) for one in results.answers if one.file)


def records(results: Results | QuestionResults) -> Iterator[Row]:
    """For each model and condition, how its file was made. `made_with` counts the rows of each version."""
    for model, condition, claims in _files(results):
        with open_activations(claims.path) as file:
            made_with = row_counts(file)
        plain = ("checkpoint", "revision", "dtype", "hardware", "created", "routeprobe_version")
        nested = ("versions", "decoding", "dataset", "prompt_template", "image_options")
        yield {
            "model": model,
            "format": condition.name,
            "label": condition.label,
            "adapter": claims.attributes.get("adapter", ""),
            **({} if claims.has_states else {"endpoint": claims.attributes["endpoint"]}),
            **{name: claims.attributes[name] for name in plain},
            **{name: claims.json_attribute(name) for name in nested},
            "made_with": made_with,
            "claims": len(claims.labels),
            "groups": len(set(claims.groups)),
            "largest_batch": int(claims.read("batch_size").max()),
            "mean_tokens": float(claims.read("tokens/total").mean()),
        }


def notices(results: Results | QuestionResults) -> Iterator[str]:
    """What a served model is left out of, and where a model's rows were not all made alike."""
    yield from _of_served(results)
    for model, runs in results.table(records).groupby("model", sort=False):
        if runs["dtype"].nunique() > 1:
            yield f"The conditions of {model} ran in different precisions, so small differences may be rounding."
        counts: dict[str, Counter[str]] = defaultdict(Counter)
        for made_with in runs["made_with"]:
            for name, values in made_with.items():
                counts[name.removesuffix("_version")].update(values)
        if mixed := [f"{name} {_listed(values)}" for name, values in counts.items() if len(values) > 1]:
            yield (
                f"The stored rows of {model} were made with a mix of {'; '.join(mixed)}. "
                "Small differences between them may come from that."
            )


def _of_served(results: Results | QuestionResults) -> Iterator[str]:
    for name in results.settings.served_models:
        needing = "Attention, the logit lens, the probes and the diagnosis"
        if not results.settings.asks_questions:
            needing = "Margins, follow-ups, attention, the probes, the diagnosis and the interventions"
        yield f"{name} is served, so only its responses are known. {needing} need its states, and leave it out."
        left_out, failures = [], []
        for _, condition, claims in (one for one in _files(results) if one[0] == name):
            if own := list(claims.json_attribute("unanswered").values()):
                answered = len(ClaimsView(claims.path, paired_only=False).labels)
                left_out.append(f"{condition.label} ({len(own):,} of {len(own) + answered:,})")
                failures += own
        if failures:
            reasons = Counter(one["reason"] for one in failures).most_common(3)
            again = sum(not one["is_lasting"] for one in failures)
            yield (
                f"Requests to {name} got no answer, and are left out of its scores, which may be biased by that: "
                f"{'; '.join(left_out)}. Why: {'; '.join(f'{reason} ({count:,})' for reason, count in reasons)}."
                + (f" The next run asks {again:,} of them again." if again else "")
            )


def _listed(counts: Counter[str]) -> str:
    return " and ".join(f"{value} ({counted(count, 'row')})" for value, count in sorted(counts.items()))


DECLARED = [
    Records(
        name="provenance",
        section=section,
        applies=lambda settings: settings.models,
        macro="provenance",
        records=records,
        notices=notices,
        bears_on_result=True,
        takes_served=True,
    )
    for section in (PAPER, QUESTION_RESULT)
]
