"""The budget in words: a sentence for each model, what would gain most, and what a reader must know first."""

from collections import Counter
from collections.abc import Iterator

from routeprobe.analyses.errors.links import address
from routeprobe.analyses.errors.reliability import TRIED_CAUSES, Caution, cautions, chances, failed, tried
from routeprobe.analyses.errors.wording import WORDS, joined
from routeprobe.core.errors import counted
from routeprobe.outputs.columns import percent
from routeprobe.outputs.kinds import Finding
from routeprobe.results.base import BaseResults
from routeprobe.results.errors import explanations
from routeprobe.trials.records import Cause, Explanations, TrialName

_MOST_REASONS = 3
_ONLY_A_LOG = (
    "A log can't be asked again. To explain the rest, run its model, local or served, and set errors.stand_ins."
)


def findings(results: BaseResults) -> Iterator[Finding]:
    """Yield a finding for each model. It is about its first format with an image, and has a line for each other."""
    every = explanations(results)
    for model in dict.fromkeys(found.model for found in every):
        lead, *others = sorted((one for one in every if one.model == model), key=lambda one: not one.condition.image)
        details = [*_most_to_gain(results, lead), *_readings(lead), *_why_unexplained(results, lead)]
        details += [f"{other.condition.label}: {_sentence(results, other)}" for other in others]
        links = [(phrase, address(**lead.names, cause=cause)) for cause, phrase in _phrases(lead).items()]
        yield Finding(_subject(results, lead), _reproduced(lead) + _sentence(results, lead), details, links)


def _subject(results: BaseResults, found: Explanations) -> str:
    has_formats = any(other.condition != found.condition for other in explanations(results))
    return f"{found.model}, {found.condition.label}" if has_formats else found.model


def _reproduced(found: Explanations) -> str:
    if not (stand_in := found.stand_in):
        return ""
    return (
        f"Its stand-in, {stand_in.model}, gave the same answer as the log to {stand_in.reproduced:,} of "
        f"{counted(stand_in.compared, 'question')}, and to {stand_in.wrong_reproduced:,} of the "
        f"{stand_in.wrong_compared:,} that the log has wrong in substance. Only those had the trials. "
    )


def _counts(found: Explanations) -> Counter[Cause]:
    return Counter(answer.cause for answer in found.wrong)


def _phrases(found: Explanations) -> dict[Cause, str]:
    """The commonest cause comes first, and the unexplained answers last."""
    counts = _counts(found)
    order = sorted(filter(counts.get, Cause), key=lambda cause: (cause is Cause.UNEXPLAINED, -counts[cause]))
    return {cause: f"{counts[cause]:,} {WORDS[cause].did}" for cause in order}


def _sentence(results: BaseResults, found: Explanations) -> str:
    asked = counted(len(found.answered), "question" if results.settings.asks_questions else "claim")
    if not found.wrong:
        return f"It gave no wrong answer to {asked}, so there is nothing to explain."
    whose = "the log's" if found.stand_in else "its"
    return f"Of {whose} {counted(len(found.wrong), 'wrong answer')} to {asked}, {joined([*_phrases(found).values()])}."


def _most_to_gain(results: BaseResults, found: Explanations) -> Iterator[str]:
    """A cause that says little is never recommended, nor one that takes two remedies while another takes one."""
    counts, weak = _counts(found), {cause for one in cautions(results, found) for cause in one.causes}
    sound = [cause for cause in Cause if counts[cause] and WORDS[cause].remedy and cause not in weak]
    if not sound:
        if weak:
            yield "What would gain most can't be said, as the causes found say little here."
        return
    best = max(sound, key=lambda cause: (cause is not Cause.MISREAD_AND_REASONING, counts[cause]))
    gain = f"{WORDS[best].remedy}, up to {percent(counts[best] / len(found.answered))} points of accuracy"
    unknown = sum(counts[cause] for cause in (*weak, Cause.UNEXPLAINED))
    if unknown > counts[best]:
        yield f"Most to gain, as far as is known: {gain}. More may lie in the {unknown:,} with no sure cause."
    elif counts[Cause.MISREAD_AND_REASONING] > counts[best]:
        both = sum(counts[cause] for cause in (Cause.MISREAD, Cause.REASONING, Cause.MISREAD_AND_REASONING))
        yield (
            f"Most to gain from one change: {gain}. Mending both the reading and the reasoning would gain up to "
            f"{percent(both / len(found.answered))}."
        )
    else:
        yield f"Most to gain: {gain}."


def _readings(found: Explanations) -> Iterator[str]:
    """How well the model reads is worth knowing even where its failures on tables make the causes say little."""
    wrong, right = (failed(tried(answers, TrialName.READ), TrialName.READ) for answers in (found.wrong, found.sample))
    if wrong.size and right.size:
        yield (
            f"It misread the needed values for {wrong.sum():,} of {counted(wrong.size, 'wrong answer')}, "
            f"and for {right.sum():,} of {counted(right.size, 'sampled right one')}."
        )


def _why_unexplained(results: BaseResults, found: Explanations) -> Iterator[str]:
    reasons = Counter(answer.missing for answer in found.wrong if answer.cause is Cause.UNEXPLAINED).most_common()
    if reasons and found.model in results.settings.responses and not found.stand_in:
        yield _ONLY_A_LOG
    elif reasons:
        named = [f"{count:,} because {reason}" for reason, count in reasons[:_MOST_REASONS]]
        rest = sum(count for _, count in reasons[_MOST_REASONS:])
        yield f"Unexplained: {'; '.join([*named, *([f'{rest:,} for other reasons'] if rest else [])])}."


def notices(results: BaseResults) -> Iterator[str]:
    """Yield where a cause says little, where a trial may be luck, and where a stated answer is in doubt."""
    for found in explanations(results):
        subject, doubts = _subject(results, found), cautions(results, found)
        for causes, why in doubts:
            names = joined([f"“{cause}”" for cause in causes])
            yield f"For {subject}, {names} {'says' if len(causes) == 1 else 'say'} little: {why}."
        yield from (f"For {subject}, {notice}" for notice in _other_notices(results, found, doubts))


def _other_notices(results: BaseResults, found: Explanations, doubts: list[Caution]) -> Iterator[str]:
    explained = [answer for answer in found.wrong if answer.cause in TRIED_CAUSES]
    if explained and not any(tried(found.sample, name) for name in TrialName):
        yield "no right answer had the trials, so it is not known how often they fail where nothing is wrong."
    chance = chances(results, found)
    trusted = {Cause.MISREAD, Cause.NOT_COMBINED}.difference(*(one.causes for one in doubts))
    passed = [answer for answer in explained if answer.cause in trusted]
    lucky = sum(chance[answer.id] > 0 for answer in passed)
    if lucky and 4 * lucky >= len(passed):
        yield (
            f"a right answer from the table may be luck in {lucky:,} of the {len(passed):,} wrong answers that had "
            "one, as they have only a few answers to choose from."
        )
    if doubted := sum(bool(answer.doubt) for answer in found.wrong):
        yield (
            f"the stated answer may itself be wrong for {counted(doubted, 'wrong answer')}, where the table and "
            "several models agree on another. The scores are left as they are."
        )
