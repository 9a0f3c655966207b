"""From a loaded model to its saved adapter, and to that adapter's responses on the held-out rows."""

import shutil
from collections.abc import Iterable
from pathlib import Path

from routeprobe.config.tuned import NOTE, Check, TuningNote
from routeprobe.core.digests import file_digest
from routeprobe.core.files import write_text
from routeprobe.data.prompts.building import Prompt
from routeprobe.data.unseen import evidence_hashes
from routeprobe.diagnosis.parts import DECODER, ENCODER, PROJECTOR
from routeprobe.model.loading.load import Placement
from routeprobe.model.reader import Reader
from routeprobe.tuning.lora import take_off_adapter, why_not_continued
from routeprobe.tuning.lost import lost_in
from routeprobe.tuning.parts import BOTH, targets
from routeprobe.tuning.search import Search
from routeprobe.tuning.sets import drawn_sets, lacking_sets, prompts_of
from routeprobe.tuning.tuning import WEIGHTS, Tuning

_ENOUGH_TO_STOP = 50
"""With so many validation rows all right, nothing further is tried."""


class Tuner:
    """Does what is left of one tuning."""

    def __init__(self, tuning: Tuning, reader: Reader, placement: Placement) -> None:
        self._tuning, self._reader, self._placement = tuning, reader, placement
        self._entry = tuning.settings.model_registry[tuning.model]
        self._adapter = Path(self._entry.adapter) if self._entry.adapter else None
        self._remarks: list[str] = []
        answers = tuning.untuned.answers[tuning.condition.name]
        self._right_untuned = sum(answers[claim.id].is_right for claim in tuning.validation)
        self._can_gain = self._right_untuned < len(tuning.validation)

    def run(self) -> None:
        """Save the adapter if it is not there, and ask it. A model that can't be tuned gets a file that says why."""
        tuning, model = self._tuning, self._reader.model
        if self._adapter and (why := why_not_continued(model, self._adapter)):
            return write_text(tuning.refusal, why)
        note = tuning.note
        wanted = [] if note else self._wanted_parts()
        search = Search(tuning, self._reader, self._placement, take_off_adapter(model))
        if note is None:
            parts = [part for part in wanted if any(targets(model, part))]
            self._remarks += [
                f"The {part} was not tried, as it was not found in this model." for part in wanted if part not in parts
            ]
            if not parts:
                return write_text(tuning.refusal, "none of `tuning.parts` acts on this format in this model")
            skills = self._train(search, parts) if self._can_gain else []
            note = self._save(search, parts[0], skills)
        if note.chosen and (left := tuning.left()):
            with search.lora(note.chosen.part) as lora:
                lora.load(tuning.saved / WEIGHTS)
                tuning.replies(note).ask(search.responder, left, f"{tuning.model} tuned on {tuning.condition.name}")

    def _wanted_parts(self) -> list[str]:
        tuning = self._tuning
        named = tuning.settings.tuning.parts
        if not tuning.condition.image:
            return [DECODER] if named is None or DECODER in named else []
        if named or not self._can_gain:
            return list(named) if named else [DECODER]
        # It is kept, so that a resumed job neither asks again nor could get another answer.
        if not (path := tuning.folder / "lost_in.txt").exists():
            write_text(path, str(lost_in(tuning, self._reader, self._placement)))
        if (part := path.read_text()) == ENCODER:
            return [PROJECTOR, DECODER, ENCODER]
        why = "no sets could be made to show" if part == str(None) else "sets from the training groups do not show"
        self._remarks.append(f"The encoder was not tried, as {why} that the chart is lost there.")
        return [PROJECTOR, DECODER]

    def _train(self, search: Search, parts: list[str]) -> list[str]:
        """Train each LoRA, and return the skills of the drawn sets."""
        progress = search.progress
        for part in parts:
            search.train(part, [])
        # Tokens that the decoder can't read may be mended only where both sides move.
        together = [BOTH] if {PROJECTOR, DECODER} <= set(parts) else []
        if together and not self._is_solved(
            check for check in progress.checks if check.part in parts and not check.drawn
        ):
            search.train(BOTH, [])
        on_own = [check for check in progress.checks if not check.drawn]
        drawn = self._top_up(self._is_solved(on_own))
        for part in dict.fromkeys([max(on_own, key=lambda check: check.merit).part, *together]) if drawn else ():
            search.train(part, [prompt for prompts in drawn.values() for prompt in prompts])
        return list(drawn)

    def _save(self, search: Search, idle_part: str, skills: list[str]) -> TuningNote:
        """Save the best LoRA, or one on `idle_part` that changes nothing."""
        tuning, progress = self._tuning, search.progress
        best, scratch = progress.best_check, tuning.folder / "new"
        chosen = best if best and best.right > self._right_untuned else None
        shutil.rmtree(scratch, ignore_errors=True)
        with search.lora(chosen.part if chosen else idle_part) as lora:
            lora.set_weights(progress.best if chosen else {})
            lora.save(scratch, self._entry.checkpoint, self._adapter)
        note = TuningNote(
            key=tuning.key,
            model=tuning.model,
            revision=tuning.untuned.revision,
            format=tuning.condition.name,
            rate=search.rate,
            training=len(tuning.training),
            validation=len(tuning.validation),
            right_untuned=self._right_untuned,
            checks=progress.checks,
            chosen=chosen,
            skills=skills,
            remarks=self._remarks,
            weights=file_digest(scratch / WEIGHTS),
            seen=evidence_hashes(c for c in tuning.dataset.paired_claims if c.id not in tuning.split.held_out),
        )
        write_text(scratch / NOTE, note.model_dump_json(indent=1))
        shutil.rmtree(tuning.saved, ignore_errors=True)
        scratch.rename(tuning.saved)
        search.path.unlink(missing_ok=True)
        return note

    def _is_solved(self, checks: Iterable[Check]) -> bool:
        return max(check.right for check in checks) == len(self._tuning.validation) >= _ENOUGH_TO_STOP

    def _top_up(self, is_solved: bool) -> dict[str, list[Prompt]]:
        """By skill, the prompts of the sets that are added to the training rows."""
        tuning = self._tuning
        if not (lacking := lacking_sets(tuning)):
            if tuning.settings.tuning.sets:
                self._remarks.append("No drawn sets were added, as no skill was found that fails and lacks rows.")
            return {}
        if is_solved:
            self._remarks.append("No drawn sets were added, as every validation answer was right without them.")
            return {}
        sets = {skill: drawn_sets(tuning, self._reader, skill, count) for skill, count in lacking.items()}
        if left_out := [skill for skill in sets if not sets[skill]]:
            why = "the model can't read them" if tuning.condition.is_made_from_table else "the format can't be drawn"
            self._remarks.append(f"No drawn sets were added for {', '.join(left_out)}, as {why}.")
        return {skill: prompts_of(tuning, claims) for skill, claims in sets.items() if claims}
