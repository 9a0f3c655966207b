"""Plant one head in trained toy models, and print how often `tables/heads` names it first."""

import argparse
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
import torch
from torch import Tensor
from torch.nn import functional

from benchmarks.diagnosis import write_settings
from benchmarks.faulty_models import train_models
from benchmarks.harness import planned, run_tasks
from benchmarks.toy_llava import new_model, new_processor
from benchmarks.toy_training import Pass, Trainer
from routeprobe.analyses.causal.heads.effects import HEADS, shown_heads
from routeprobe.config.settings import MAIN
from routeprobe.data.prepare import Prepare
from routeprobe.extract.tasks import Fetch, Link, Measure
from routeprobe.results.results import Results

STEPS, RATE = 240, 2e-3
LEAST_ACCURACY, MOST_LEAK = 0.85, 0.005
"""A head that pays a twentieth of its attention can still carry most of the chart, past the planted one."""
_LEAK_WEIGHT = 4
_SHARPENING = 4
_LAST_READING_LAYER = 2
"""The toys are trained to hold the compared values after this layer."""


class Planting(NamedTuple):
    """The one head through which the chart is to reach the answer."""

    seed: int
    layer: int
    head: int

    @property
    def is_saturated(self) -> bool:
        """Whether every attention softmax is sharpened, as it is in half of the plantings."""
        return (self.layer + self.head) % 2 == 0

    @property
    def name(self) -> str:
        return f"head-{self.seed}-{self.layer}-{self.head}" + ("-saturated" if self.is_saturated else "")


def plant(planting: Planting, folder: Path) -> bool:
    """Fine-tune and save a model, and return whether the planting took, as judged on fresh training charts.

    An early head becomes the only one that looks at the image. A late one becomes the only one by which the tokens
    after the claim look at the claim or the image. No mask enforces either, so the checkpoint is an ordinary one.
    """
    processor = new_processor()
    trainer = Trainer(new_model(processor.tokenizer, planting.seed), processor, 100 * planting.layer + planting.head)
    trainer.load_state_dict(torch.load(folder / f"pretrained-{planting.seed}.pt"))
    trainer.model.model.vision_tower.requires_grad_(False)
    layers, seen = trainer.model.get_decoder().layers, {}

    def leak() -> Tensor:
        """(layers, examples, heads): the most attention that a token pays where only the planted head may look."""
        tokens, weights = seen["tokens"].tolist(), torch.stack([seen[layer.self_attn] for layer in layers])
        first = tokens.index(trainer.token["<image>"])
        stop = first + tokens.count(trainer.token["<image>"])
        if planting.layer > _LAST_READING_LAYER:
            stop = tokens.index(trainer.token["."]) + 1
        paid = weights[..., stop:, first:stop].sum(-1).amax(-1)
        is_other = torch.ones_like(paid)
        is_other[planting.layer - 1, :, planting.head] = 0
        return paid * is_other

    def loss(read: Pass) -> Tensor:
        opens = -read.opening.log_softmax(-1)[:, trainer.token["<ans>"]].mean()
        answers = functional.binary_cross_entropy_with_logits(read.margins, read.labels)
        # Without the logarithm, a head that looks nowhere else would get no gradient.
        others = -(1.001 - leak()).log().mean(1).sum()
        return read.computing + read.routing + read.closing + opens + answers + _LEAK_WEIGHT * others

    def keep(module: Any, arguments: Any, output: Any) -> None:
        seen[module] = output[1]

    with ExitStack() as hooks:
        embeddings = trainer.model.get_input_embeddings()
        hooks.enter_context(embeddings.register_forward_pre_hook(lambda _, given: seen.update(tokens=given[0][0])))
        for layer in layers:
            hooks.enter_context(layer.self_attn.register_forward_hook(keep))
        trainer.fit(loss, STEPS, RATE)
        if planting.is_saturated:
            for layer in layers:
                layer.self_attn.q_proj.weight.data *= _SHARPENING
            trainer.fit(loss, STEPS // 4, RATE / 4)
        with torch.no_grad():
            read = trainer.read(500)
            accuracy, most = (
                ((read.margins > 0) == (read.labels > 0)).float().mean().item(),
                leak().mean(1).max().item(),
            )
    print(f"{planting.name}: accuracy {accuracy:.3f}, and another head pays at most {most:.3f}", flush=True)
    if took := accuracy >= LEAST_ACCURACY and most <= MOST_LEAK:
        processor.save_pretrained(folder / planting.name)
        trainer.model.save_pretrained(folder / planting.name)
    return took


def heads_table(folder: Path, checkpoints: Sequence[Path], sets: int, seed: int) -> pd.DataFrame:
    """Return `tables/heads` for these models on new charts. The workflow's own jobs make it, without the trace."""
    settings = write_settings(folder, checkpoints, sets, seed) | {"interventions": {"heads": True, "claims": 4 * sets}}
    plan = planned(settings)
    run_tasks(plan, Prepare, Fetch)
    for one in plan.runs.distinct:
        if one.intervention in (None, HEADS):
            Measure(output=plan.output, runs=[one.run]).run(one.run.file)
            Link(output=plan.output, of=one.run).run(one.run.file)
    return Results(plan.output, plan.studies[MAIN]).table(HEADS.rows)


def _scored(planting: Planting, rows: pd.DataFrame) -> dict[str, Any]:
    shown, is_planted = shown_heads(rows), (rows["layer"] == planting.layer) & (rows["head"] == planting.head)
    return {
        "model": planting.name,
        "named": bool(is_planted[shown.index[:1]].any()),
        "effect": rows["effect"][is_planted].item(),
        "best_other": rows["effect"][~is_planted].max(),
        "estimate": rows["estimate"][is_planted].item(),
        "rank_of_estimate": rows["estimate"].abs().rank(ascending=False)[is_planted].item(),
        "rank_on_path": rows["estimate_on_path"].abs().rank(ascending=False)[is_planted].item(),
    }


def main(arguments: Sequence[str] | None = None) -> None:
    """Plant the heads, search for them and print the counts."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks.heads_planted", description=__doc__)
    parser.add_argument("--folder", type=Path, default=Path("results/faulty"), help="keeps the models and the study")
    parser.add_argument("--seed", type=int, default=4, help="of the healthy model; the plantings were developed on 0")
    parser.add_argument("--layers", type=int, nargs="+", default=[1, 2, 3, 4])
    parser.add_argument("--heads", type=int, nargs="+", default=[1, 2, 3], help="the method was developed on head 0")
    parser.add_argument("--sets", type=int, default=8)
    parser.add_argument("--charts", type=int, default=2, help="their seed; 0 and 1 served in development")
    options = parser.parse_args(arguments)
    folder = options.folder.resolve()
    train_models(models := folder / "models", options.seed)
    plantings = [Planting(options.seed, layer, head) for layer in options.layers for head in options.heads]
    took = [one for one in plantings if (models / one.name / "model.safetensors").exists() or plant(one, models)]
    study = folder / f"heads-charts-{options.charts}"
    table = heads_table(study, [models / one.name for one in took], options.sets, options.charts)
    scores = pd.DataFrame(_scored(one, table[table["model"] == one.name]) for one in took)
    print(scores.round(3).to_string(index=False))
    print(f"{scores['named'].sum()} of {len(took)} named first; {len(plantings) - len(took)} plantings did not take")


if __name__ == "__main__":
    main()
