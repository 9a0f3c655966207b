// A study of questions: how a result is judged, filtered, counted and listed.
const SCORES = { rule: `By the ${index.rule} rule`, substance: "In substance" };
// The outcomes on which the two scores differ.
const DIFFERENCES = { form: "wrong only in form", passes: "passes the rule though wrong" };
const OUTCOMES = {
  right: ["Right", (result) => result.model === "right"],
  wrong: ["Wrong", (result) => result.model === "wrong"],
  form: ["Wrong only in form", (result) => result.difference === "form"],
  passes: ["Passes the rule though wrong", (result) => result.difference === "passes"],
  ...index.cells.some((cell) => !cell.isLog) && { cut: ["Cut off", (result) => result.isCutOff] },
};
const TABLE_TEXTS = index.tables.map(({ columns, rows }) => [columns, ...rows].flat().join(" "));
const logCount = index.cells.filter((cell) => cell.isLog).length;

function verdict(cell, row, score) {
  return cell[score][row] ? "right" : "wrong";
}

// The verdict by the view's score, or a plain word where the two scores differ.
function outcomeWord({ model, difference }) {
  return make("span", { class: difference ? "differs" : model }, DIFFERENCES[difference] ?? model);
}

const kind = {
  modelLabel: logCount === 0 ? "Model" : logCount === index.cells.length ? "Log" : "Model or log",
  columnsLabel: "Columns of the dataset",
  choices: [
    choice("score", "Scored", Object.entries(SCORES)),
    namedFilter("outcome", "Answer", OUTCOMES),
    ...contrastFilters(),
    ...causeFilters(),
    valueFilter("skill", "Skill", (question) => question.skill),
    valueFilter("type", "Answer type", (question) => question.type),
  ],
  judge(question, cell, row, { score }) {
    const rule = verdict(cell, row, "rule"), substance = verdict(cell, row, "substance");
    const difference = rule === substance ? null : rule === "right" ? "passes" : "form";
    return { rule, substance, difference, model: verdict(cell, row, score) };
  },
  searched: ({ claim: { hint, answer, options, imageSources, table } }) =>
    [hint, answer, ...Object.values(options), ...imageSources, TABLE_TEXTS[table] ?? ""],
  tally(results) {
    const [form, passes] = Object.keys(DIFFERENCES).map((name) => countOf(results, "difference", name));
    const cutOff = countOf(results, "isCutOff", true);
    return [
      ...Object.entries(SCORES).map(([score, title]) => `${title}: ${tally(results, score, ["right", "wrong"])}`),
      form && `Wrong only in form: ${form}`,
      passes && `Passing the rule though wrong: ${passes}`,
      cutOff && `Cut off: ${cutOff}`,
    ];
  },
  summary: (result) => [result.claim.formula && `${result.claim.skill} · `, outcomeWord(result)],
  saved: {
    answer: ({ claim }) => claim.answer,
    is_right: ({ rule }) => rule === "right",
    is_right_in_substance: ({ substance }) => substance === "right",
    skill: ({ claim }) => claim.skill,
  },
  lack: (cell) => `there is no answer to it from ${cellName(cell)}`,
  content: questionContent,
};
