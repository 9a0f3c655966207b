// An open claim: a section for each format, with the evidence, the response, the margin and the probe.
const [LOW_WORD, HIGH_WORD] = index.words;
const ROLES = {
  claim_only: "The model is shown the claim with no evidence, as a baseline.",
  chain_of_thought: "CoT stands for chain of thought: the model is asked to reason before it answers.",
};
const PROTOCOLS = {
  controlled: "It was trained, and its layer chosen, without this claim's group, which is the claims that are held " +
    "out together (the controlled protocol). So the layer can differ between claims.",
  paper: "It was trained without this claim, though perhaps with others of its group, and its layer is the best one " +
    "over all claims, this one included (the paper's protocol).",
};

function judged(answer, outcome) {
  return make("span", { class: outcome }, outcome === "unparsed" ? answer : `${answer}, which is ${outcome}`);
}

function claimPicture(details, isServed) {
  if (isServed) return picture(details.image);
  if (details.heat) return heatedPicture(details);
  return make("div", {}, picture(details.image),
    note("No heat map: where this model's image tokens lie is unknown, or the run is from an earlier release."));
}

// It fills itself if the claim is in one of the sets on which the marks were tested.
function marksPart({ cell, claim }) {
  const element = make("div", {});
  load("marks/runs").then(async (runs) => {
    const run = runs.find((one) => one.model === cell.model && one.condition === cell.format);
    const row = run?.claims.findIndex(({ id }) => id === claim.id) ?? -1;
    if (row >= 0) element.append(make("h4", {}, "The needed marks"), await marksViewer(run, row));
  }).catch(() => element.append(folderNotice()));
  return element;
}

function answerPart({ cell, row, model, followUp }, explains) {
  const hasOwnWords = HIGH_WORD !== HIGH_LABEL || LOW_WORD !== LOW_LABEL;
  return [
    model === "unparsed" && note("It is unparsed: no answer could be read from it, so accuracies count it as wrong."),
    followUp && make("p", {}, "Asked for its final answer, the model said ", judged(cell.followUp[row], followUp), "."),
    explains && hasOwnWords && note(`“${HIGH_WORD}” stands for ${HIGH_LABEL}, and “${LOW_WORD}” for ${LOW_LABEL}.`),
  ];
}

function probePart({ cell, row, probe }, scores, pooling, explains) {
  const heading = make("h4", {}, `Probe (${index.poolings[pooling].toLowerCase()})`);
  if (!probe) return [heading, note("This claim lacks another format, so it was not probed.")];
  const { answer, layer, isFlipped } = cell.probes[pooling], score = scores[pooling][cell.layers.indexOf(layer[row])];
  const says = probe === "tie" ? ["The probe gives a tie"] : ["The probe says ", judged(answer[row], probe)];
  return [
    heading,
    make("p", { class: "probe" }, ...says, `: its score at layer ${layer[row]} is ${signed(score)}.`),
    scorePlot(cell.layers, scores,
      { chosen: pooling, markedLayer: layer[row], title: "The probe's score", low: LOW_LABEL, high: HIGH_LABEL }),
    plotKey(index.poolings),
    explains && note("A probe is a linear classifier that predicts the label from the model's state at one layer: that " +
      `of the prompt's last token, or the mean over its tokens (mean pool). Its score is the log-odds of ${HIGH_LABEL}.`),
    explains && note(`The circle marks the probe that gives the answer. ${PROTOCOLS[cell.protocol]} Guessing is also ` +
      "right on half the claims, so see the report for whether the probe does better."),
    probe === "tie" && note("A score within rounding of zero is neither right nor wrong here. The report's accuracies " +
      `need a label, and count it as ${isFlipped ? HIGH_LABEL : LOW_LABEL}.`),
    isFlipped && note("Over all claims this probe is worse than chance, so the report's tables for the paper's protocol " +
      "reverse its answers. This page and predictions.csv do not."),
    scoreTable(cell.layers, scores, index.poolings),
  ];
}

// Only the first section `explains` the terms.
function claimSection(result, pooling, explains) {
  const { cell, row } = result, text = index.texts[cell.text[row]];
  const inside = (details) => cell.isServed ? [servedNote()]
    : [...marginPart(cell.margin[row], index.words, index.labels, explains), ...probePart(result, details.scores, pooling, explains)];
  return sectionOf(result, [`${cell.label}: `, judged(cell.answer[row], result.model)], [causePart(result)], (details) => [sides(
    [ROLES[cell.role] && note(ROLES[cell.role]), details.image && claimPicture(details, cell.isServed),
      index.hasMarks && marksPart(result), text && make("pre", {}, text)],
    [...responsePart(result), ...answerPart(result, explains), ...inside(details), promptPart(details)]),
  trialsPart(result, explains)]);
}

function claimContent(place, view) {
  const claim = index.claims[place], results = resultsIn(index.cells.filter((cell) => cell.model === view.model), place, view);
  return [
    facts(claim, [["True label", claim.label], ["Model", view.model]]),
    ...results.map((result, n) => claimSection(result, view.pooling, n === 0)),
  ];
}
