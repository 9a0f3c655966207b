// Why an answer was wrong: its cause, its readings and its trials, in either kind of study.
const EXPLAINED = new Map(index.cells.map((cell, number) => [cell, index.explained[number]]));
const HAS_CAUSES = index.explained.some(Boolean);
const [, FAILED, NOT_MADE] = index.outcomes;

// What the trials found out about an answer. A right one has this only if it is in their sample, and then has no cause.
function explainedAt(cell, row) {
  return EXPLAINED.get(cell)?.rows[row];
}

function trialOutcome({ explained }, trial) {
  return index.outcomes[explained?.outcomes[trial]];
}

function wasTried(result) {
  return Boolean(result.explained) && index.trials.some((_, trial) => trialOutcome(result, trial) !== NOT_MADE);
}

function causeFilters() {
  if (!HAS_CAUSES) return [];
  const causes = Object.fromEntries(index.causes.map((cause) => [cause, [cause, (result) => result.cause === cause]]));
  const sample = ["none: right, and given the trials", (result) => !result.cause && wasTried(result)];
  const trials = index.trials.map(([name, label], trial) => [name, [label, (result) => trialOutcome(result, trial) === FAILED]]);
  return [namedFilter("cause", "Cause", { ...causes, sample }), namedFilter("failed", "Failed trial", Object.fromEntries(trials))];
}

function causeTally(results, cell) {
  if (!EXPLAINED.get(cell)) return HAS_CAUSES && "No causes were looked for in this format.";
  const found = index.causes.filter((cause) => results.some((result) => result.cause === cause));
  return found.length > 0 && `Causes: ${tally(results, "cause", found)}`;
}

function causePart({ cause, explained }) {
  return cause && make("p", { class: "cause" }, make("b", {}, `Cause: ${cause}. `), index.sentences[explained.why]);
}

function gridOf(name, headings, rows) {
  const line = (tag, cells) => make("tr", {}, ...cells.map((cell) => make(tag, {}, cell)));
  return make("table", { class: name }, line("th", headings), ...rows.map((cells) => line("td", cells)));
}

function readingsPart({ cells, formula }) {
  if (!cells.length) return [];
  const judged = ({ is_right: isRight }) => isRight === null ? "not asked"
    : make("span", { class: isRight ? "right" : "wrong" }, isRight ? "accepted" : "misread");
  return [
    make("h4", {}, "The needed values"),
    gridOf("readings", ["Row", "Column", "True value", "Model's reading", ""],
      cells.map((cell) => [cell.row, cell.column, cell.value, cell.reading, judged(cell)])),
    note("They are needed for ", make("code", {}, formula), ". The Read trial is right if the answer still follows from the readings."),
  ];
}

function exchangePart({ prompt, response, has_image: hasImage }) {
  return make("div", { class: "exchange" },
    make("div", {}, note(hasImage ? "Prompt, with the image" : "Prompt, with no image"), make("pre", {}, prompt)),
    make("div", {}, note("Response"), response.trim() ? make("pre", {}, response) : note("It is empty.")));
}

function trialPart(result, { exchanges, whyNotMade }, trial) {
  const outcome = trialOutcome(result, trial), why = outcome === NOT_MADE && whyNotMade && `, because ${whyNotMade}`;
  return make("div", { class: "trial" },
    make("p", {}, make("b", {}, `${index.trials[trial][1]}: `), make("span", { class: outcome === NOT_MADE ? "detail" : outcome }, outcome, why)),
    ...exchanges.map(exchangePart));
}

// The readings and every trial, which are loaded on demand. They are folded unless the answer is the view's own.
function trialsPart(result, isOwn) {
  if (!wasTried(result)) return null;
  const { standIn } = EXPLAINED.get(result.cell), part = make("div", { class: "trials" });
  fillWhenLoaded(part, "trials-", result, (details) => [
    !result.cause && note("This answer is right. It had the trials to show how often they fail where nothing is wrong."),
    standIn && note(`A log can't be asked again, so ${standIn} stood in for it.`),
    ...readingsPart(details),
    make("h4", {}, "The trials"),
    note("Each changes one thing and asks again. It is scored in substance, so its form does not count."),
    ...details.trials.map((one, trial) => trialPart(result, one, trial)),
  ]);
  return isOwn ? part : folded("Readings and trials", part);
}
