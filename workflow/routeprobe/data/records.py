"""The one record type that every source gives."""

from pydantic import AliasChoices, BaseModel, ConfigDict, Field, field_serializer

from routeprobe.config.conditions import Condition, Format, Role
from routeprobe.core.files import digest
from routeprobe.questions.stated import Stated


class Table(BaseModel):
    """A table's headings and cells, as text."""

    model_config = ConfigDict(frozen=True)

    columns: tuple[str, ...]
    rows: tuple[tuple[str, ...], ...]
    has_one_header: bool = Field(default=False, exclude=True)
    """Whether no row may be joined to the header, so that a public dataset's claims with charts stay the same."""

    @property
    def key(self) -> str:
        """A hash of its headings and cells."""
        return digest([self.columns, self.rows])


NO_TABLE = Table(columns=(), rows=())


class Claim(BaseModel):
    """A claim with its label and its evidence. A question is held as one too, with its stated answer as the label."""

    model_config = ConfigDict(frozen=True)

    id: str
    claim: str
    label: str
    """One of the labels of the study's kind of answer."""
    group: str
    table: Table = NO_TABLE
    cut_from: str = ""
    """In a drawn set, the key of the study's table that `table` was cut from, if any."""
    caption: str = ""
    columns: dict[str, str] = {}
    """The claims file's other columns, as typed."""
    images: dict[str, str] = {}
    """By chart format or column: the source's own path, or in a `Dataset` the file's name in the image folder."""
    further_images: dict[str, tuple[str, ...]] = {}
    """Where a question has several images in one format or column, those after the first."""
    image_sources: tuple[str, ...] = ()
    """The names, without folders, that a question's source gives its images. They are kept where none is opened."""
    options: tuple[str, ...] = ()
    """A choice's options. Its label is the right one's letter."""
    also_right: tuple[str, ...] = ()
    """Further answers that the dataset accepts."""
    hint: str = ""
    """Context that a benchmark puts before its question, under every condition."""
    needs: tuple[tuple[int, int], ...] = ()
    """Of a claim that routeprobe made, the values that must be read to check it, by category and series."""

    @property
    def with_hint(self) -> str:
        """A question's text after its hint, as lmms-eval shows the two."""
        return f"Context: {self.hint}\n{self.claim}" if self.hint else self.claim

    @property
    def all_images(self) -> list[str]:
        """Every image of every format and column."""
        return [*self.images.values(), *(name for names in self.further_images.values() for name in names)]

    @property
    def stated(self) -> Stated:
        """What scoring needs to know of a question."""
        return Stated(self.claim, self.label, self.options, self.also_right)


class Log(BaseModel):
    """Answers that were given elsewhere, matched to the study's questions."""

    file: str
    """The file's name."""
    responses: dict[str, str]
    """By question id."""
    left_out: list[tuple[str, str, str]] = []
    """Each row that gives no response to a question of the study: its place in the file, its question and why."""


class Dataset(BaseModel):
    """A study's claims, and the sets that are drawn for its diagnosis."""

    claims: list[Claim]
    paired: set[str]
    """Ids of the claims that have every format. The others appear in the table condition alone.

    All questions are here, as each condition takes its own (`questions_under`)."""
    table_only: dict[str, str]
    """By claim id, why it lacks a format."""
    sets: dict[str, list[Claim]] = {}
    """By `Condition.sets_name`, the claims of the diagnosis's drawn sets. Empty where it uses the study's own."""
    has_own_sets: bool = Field(default=False, validation_alias=AliasChoices("has_own_sets", "is_counterbalanced"))
    """Whether enough of the paired claims are in whole counterbalanced sets for those to be diagnosed."""
    has_questions: bool = False
    logs: dict[str, Log] = {}
    """By the name that `responses` gives each."""
    notes: list[str] = []
    """What the user should know about the data."""

    @field_serializer("paired")
    def _in_order(self, ids: set[str]) -> list[str]:
        return sorted(ids)

    @property
    def key(self) -> str:
        """A hash of all that it holds."""
        return digest(self.model_dump_json())

    @property
    def paired_claims(self) -> list[Claim]:
        """The claims that have every format."""
        return [claim for claim in self.claims if claim.id in self.paired]

    def questions_under(self, condition: Condition) -> list[Claim]:
        """The questions that have this condition's evidence. Options are turned round only where there are some."""
        format = condition.format
        shown = [one for one in self.claims if format is None or _has_evidence(one, format)]
        return [one for one in shown if one.options] if condition.role is Role.TURNED else shown

    @property
    def image_names(self) -> set[str]:
        """The file names of all images to prepare. With questions, a model job draws those of the sets that it runs."""
        sets = () if self.has_questions else self.sets.values()
        return {name for claims in (self.claims, *sets) for c in claims for name in c.all_images}


def _has_evidence(question: Claim, format: Format) -> bool:
    text = question.columns.get(format.text_column) if format.text_column else question.table.rows
    return (format.image is None or format.image in question.images) and (format.text is None or bool(text))
