// The open claim: a section for each format, with the evidence, the response, the margin and the probe.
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
const files = new Map();

// A page opened from a file may not fetch, but it may load a script. Each of those calls this.
function received(name, details) {
  files.get(name).resolve(details);
}

async function loadDetails({ cell, row }) {
  const name = `${index.cells.indexOf(cell)}-${Math.floor(row / index.perFile)}`;
  if (!files.has(name)) {
    const file = {};
    file.promise = new Promise((resolve, reject) => Object.assign(file, { resolve, reject }));
    files.set(name, file);
    const script = make("script", { src: `claims/${name}.js` });
    script.onerror = file.reject;
    document.head.append(script);
  }
  return (await files.get(name).promise)[row % index.perFile];
}

function judged(answer, outcome) {
  return make("span", { class: outcome }, outcome === "unparsed" ? answer : `${answer}, which is ${outcome}`);
}

function picture(details) {
  const image = make("img", { src: `claims/images/${details.image}`, alt: "The image that the model was shown" });
  const frame = make("div", { class: "picture" }, image);
  if (!details.heat) {
    return make("div", {}, frame,
      note("No heat map: where this model's image tokens lie is unknown, or the run is from an earlier release."));
  }
  const element = heatMap(frame, details.heat);
  element.show(readAddress().view);
  return element;
}

function responsePart({ cell, row, model, followUp, isCutOff }, explains) {
  const hasOwnWords = HIGH_WORD !== HIGH_LABEL || LOW_WORD !== LOW_LABEL;
  return [
    make("h4", {}, "The model's response", isCutOff && " (cut off)"),
    cell.response[row].trim() ? make("pre", {}, cell.response[row]) : note("The response is empty."),
    isCutOff && note("It reached the limit on its length (generation.max_new_tokens), so more may have followed."),
    model === "unparsed" && note("It is unparsed: no answer could be read from it, so accuracies count it as wrong."),
    followUp && make("p", {}, "Asked for its final answer, the model said ", judged(cell.followUp[row], followUp), "."),
    explains && hasOwnWords && note(`“${HIGH_WORD}” stands for ${HIGH_LABEL}, and “${LOW_WORD}” for ${LOW_LABEL}.`),
  ];
}

function marginPart({ cell, row }, explains) {
  const margin = cell.margin[row], side = margin ? `in favour of ${margin > 0 ? HIGH_LABEL : LOW_LABEL}` : "a tie";
  return [
    make("h4", {}, "Margin"),
    make("p", { class: "margin" }, `${signed(margin)} nats, ${side}.`),
    explains && note(`The margin is the log-probability of “${HIGH_WORD}” less that of “${LOW_WORD}” when the model is ` +
      "made to answer at once, so it can disagree with the response. At 0 the two are equally likely, and at ±0.69 nats " +
      "one is twice as likely."),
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
    scorePlot(cell.layers, scores, pooling, layer[row]),
    plotKey(),
    explains && note("A probe is a linear classifier that predicts the label from the model's state at one layer: that " +
      `of the prompt's last token, or the mean over its tokens (mean pool). Its score is the log-odds of ${HIGH_LABEL}.`),
    explains && note(`The circle marks the probe that gives the answer. ${PROTOCOLS[cell.protocol]} Guessing is also ` +
      "right on half the claims, so see the report for whether the probe does better."),
    probe === "tie" && note("A score within rounding of zero is neither right nor wrong here. The report's accuracies " +
      `need a label, and count it as ${isFlipped ? HIGH_LABEL : LOW_LABEL}.`),
    isFlipped && note("Over all claims this probe is worse than chance, so the report's tables for the paper's protocol " +
      "reverse its answers. This page and predictions.csv do not."),
    make("details", {}, make("summary", {}, "Scores by layer"), scoreTable(cell.layers, scores)),
  ];
}

// Only the first section `explains` the terms.
async function fillSection(section, result, pooling, explains) {
  const { cell, row } = result, text = index.texts[cell.text[row]];
  section.append(make("h3", {}, `${cell.label}: `, judged(cell.answer[row], result.model)));
  const details = await loadDetails(result).catch(() => null);
  if (!details) return section.append(make("p", { class: "notice" }, "The folder claims/ has to lie beside this page."));
  section.append(make("div", { class: "sides" },
    make("div", {}, ROLES[cell.role] && note(ROLES[cell.role]), details.image && picture(details), text && make("pre", {}, text)),
    make("div", {}, ...responsePart(result, explains), ...marginPart(result, explains),
      ...probePart(result, details.scores, pooling, explains),
      make("details", {}, make("summary", {}, "Prompt"), make("pre", {}, details.prompt)))));
}

function fillClaim(view, place) {
  const claim = index.claims[place], first = cellOf(view);
  if (!claim) return byId("content").replaceChildren();
  const own = index.columns.map((name, column) => [name, claim.columns[column]]).filter(([, value]) => value);
  const facts = [["True label", claim.label], ["Model", view.model], ["Group", claim.group], ...own];
  byId("content").replaceChildren(make("h2", { tabindex: -1 }, claim.text),
    note(facts.map(([name, value]) => `${name}: ${value.slice(0, 200)}`).join(" · ")));
  [first, ...index.cells.filter((cell) => cell !== first && cell.model === first.model)]
    .map((cell) => resultOf(place, cell, view.pooling))
    .filter(Boolean)
    .forEach((result, n) => fillSection(byId("content").appendChild(make("section", {})), result, view.pooling, n === 0));
}

// Why the open claim is not in the list, or why none is open.
function absence(view, place, results) {
  if (results.some((result) => result.place === place)) return null;
  if (view.claim === null) return "No claim matches the filters and the search.";
  if (place < 0) return "This study has no claim with the id in the link.";
  if (cellOf(view).rows[place] === null) return `This claim is not in the list, because it lacks the format ${cellOf(view).label}.`;
  return "This claim is not in the list, because it does not match the filters and the search.";
}

let opened = null;

// Show the claim at this place in the index, or none for -1. Returns whether another claim was open before.
function showClaim(view, place) {
  const before = opened, claim = index.claims[place];
  opened = [place, view.model, view.format, view.pooling];
  // An unchanged claim keeps its elements, so that its slider keeps the focus.
  if (JSON.stringify(opened) !== JSON.stringify(before)) fillClaim(view, place);
  for (const element of document.querySelectorAll(".heat-map")) element.show(view);
  byId("link").hidden = !claim;
  if (claim) Object.assign(byId("link"), { textContent: `Link to claim ${claim.id}`, href: addressOf({ ...view, claim: claim.id }) });
  return place !== before?.[0];
}
