// A study of claims: how a result is judged, filtered, counted and listed.
const [LOW_LABEL, HIGH_LABEL] = index.labels; // Those that negative and positive scores favour.
const OUTCOMES = {
  right: ["Right", (result) => result.model === "right"],
  wrong: ["Wrong or unparsed", (result) => result.model !== "right"],
  unparsed: ["Unparsed", (result) => result.model === "unparsed"],
  cut: ["Cut off", (result) => result.isCutOff],
};
const CONTESTS = {
  probe: ["Probe right, model wrong", (result) => result.probe === "right" && result.model !== "right"],
  model: ["Model right, probe wrong", (result) => result.probe === "wrong" && result.model === "right"],
  both: ["Both right", (result) => result.probe === "right" && result.model === "right"],
  neither: ["Both wrong", (result) => result.probe === "wrong" && result.model !== "right"],
  tie: ["Probe gives a tie", (result) => result.probe === "tie"],
};

// "right", "wrong", "unparsed" or "tie" for the name of an answer, and null where there is none.
function outcomeOf(answer, claim) {
  if (answer === null) return null;
  if (answer === index.unparsed) return "unparsed";
  if (answer === index.tie) return "tie";
  return answer === claim.label ? "right" : "wrong";
}

const kind = {
  modelLabel: "Model",
  columnsLabel: "Columns of your claims file",
  choices: [
    namedFilter("outcome", "Answer", OUTCOMES),
    ...contrastFilters(),
    ...causeFilters(),
    ...HAS_CAUSES ? [valueFilter("skill", "Skill", (claim) => claim.skill)] : [],
    namedFilter("contest", "Probe", CONTESTS),
    choice("pooling", "Probe reads", [["mean", index.poolings.mean], ...Object.entries(index.poolings)]),
  ],
  judge: (claim, cell, row, view) => ({
    model: outcomeOf(cell.answer[row], claim),
    followUp: outcomeOf(cell.followUp[row], claim),
    probe: outcomeOf(cell.probes[view.pooling].answer[row], claim),
  }),
  searched: ({ cell, row }) => [index.texts[cell.text[row]]],
  tally(results) {
    const cutOff = countOf(results, "isCutOff", true), unprobed = countOf(results, "probe", null);
    const asked = results.length - countOf(results, "followUp", null), tied = countOf(results, "probe", "tie");
    return [
      `Model: ${tally(results, "model", ["right", "wrong", "unparsed"])}${cutOff ? `; ${cutOff} of these cut off` : ""}`,
      asked && `Final answer asked for ${asked} of the unparsed: ${tally(results, "followUp", ["right", "wrong"])}`,
      `Probe: ${tally(results, "probe", ["right", "wrong"])}, ${tied} tied${unprobed ? `; ${unprobed} not probed` : ""}`,
    ];
  },
  summary: ({ claim, model }) => [`label ${claim.label} · `, make("span", { class: model }, `answer ${model}`)],
  saved: {
    label: ({ claim }) => claim.label,
    answer: ({ cell, row }) => cell.answer[row],
    is_right: ({ model }) => model === "right",
    ...HAS_CAUSES && { skill: ({ claim }) => claim.skill },
  },
  lack: (cell) => `it lacks the format ${cell.label}${cell.isServed ? ", or the server gave no answer" : ""}`,
  content: claimContent,
};
