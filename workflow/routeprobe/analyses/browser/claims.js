"use strict";
const index = JSON.parse(document.getElementById("index").textContent);
const LABELS = new Map([[1, "Supported"], [0, "Refuted"], [-1, "unparsed"]]);
const PAGE = 100, MOST_VALUES = 200, COLOURS = ["#0072B2", "#D55E00"];
const byId = (id) => document.getElementById(id);
const files = new Map();
const controls = {};
const columnControls = new Map();
let matches = [], shown = 0;

// Text only ever enters the page as text nodes.
function make(tag, attributes, ...children) {
  const isSvg = ["svg", "polyline", "line", "text"].includes(tag);
  const node = isSvg ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.filter((child) => child !== null));
  return node;
}

function addControl(label, control) {
  byId("filters").append(make("label", {}, make("span", {}, label), control));
  return control;
}

function addChoice(label, id, options) {
  return addControl(label, make("select", { id }, ...options.map(([value, text]) => make("option", { value }, text))));
}

const OUTCOMES = { "": "Any", right: "Right", wrong: "Wrong or unparsed", unparsed: "Unparsed" };
const CONTESTS = {
  "": ["Any", () => true],
  probe: ["Probe right, model wrong", (probe, model) => probe && !model],
  model: ["Model right, probe wrong", (probe, model) => model && !probe],
  both: ["Both right", (probe, model) => probe && model],
  neither: ["Both wrong", (probe, model) => !probe && !model],
};

function buildFilters() {
  controls.model = addChoice("Model", "model", [...new Map(index.cells.map((cell) => [cell.model, cell.model]))]);
  controls.format = addChoice("Format", "format", [...new Map(index.cells.map((cell) => [cell.format, cell.label]))]);
  controls.outcome = addChoice("Answer", "outcome", Object.entries(OUTCOMES));
  controls.contest = addChoice("Probe", "contest", Object.entries(CONTESTS).map(([name, [text]]) => [name, text]));
  for (const name of new Set(index.claims.flatMap((claim) => Object.keys(claim.columns)))) {
    const values = [...new Set(index.claims.map((claim) => claim.columns[name] ?? ""))].sort();
    if (values.length > MOST_VALUES) continue; // The search covers those.
    const options = [["", "Any"], ...values.map((value, place) => [place, value.slice(0, 60) || "(empty)"])];
    columnControls.set(name, [addChoice(name, `column-${columnControls.size}`, options), values]);
  }
  controls.search = addControl("Search", make("input", { id: "search", type: "search" }));
  byId("filters").addEventListener("submit", (event) => event.preventDefault());
  byId("filters").addEventListener("input", (event) => {
    filter();
    if (event.target === controls.model || event.target === controls.format) showClaim(linkedClaim());
  });
}

function chosenCell() {
  return index.cells.find((cell) => cell.model === controls.model.value && cell.format === controls.format.value);
}

function outcome(cell, row, claim) {
  return cell.answer[row] === -1 ? "unparsed" : cell.answer[row] === claim.label ? "right" : "wrong";
}

function passes(claim, cell, row, words) {
  const result = outcome(cell, row, claim), wanted = controls.outcome.value, contest = controls.contest.value;
  if (wanted && wanted !== result && !(wanted === "wrong" && result === "unparsed")) return false;
  if (contest && cell.probe[row] === null) return false;
  if (!CONTESTS[contest][1](cell.probe[row] === claim.label, result === "right")) return false;
  for (const [name, [control, values]] of columnControls) {
    if (control.value && values[control.value] !== (claim.columns[name] ?? "")) return false;
  }
  const texts = [claim.id, claim.text, claim.group, cell.response[row], index.texts[cell.text[row]]];
  return !words || [...texts, ...Object.values(claim.columns)].some((text) => text.toLowerCase().includes(words));
}

function filter() {
  const cell = chosenCell(), words = controls.search.value.trim().toLowerCase();
  matches = [...index.claims.keys()].filter(
    (place) => cell.rows[place] !== null && passes(index.claims[place], cell, cell.rows[place], words));
  byId("count").textContent = `${matches.length} of ${cell.answer.length} claims`;
  byId("list").replaceChildren();
  shown = 0;
  showMore();
}

function link(claim) {
  return "#" + new URLSearchParams({ claim: claim.id, model: controls.model.value, format: controls.format.value });
}

function showMore() {
  const cell = chosenCell();
  for (const place of matches.slice(shown, shown + PAGE)) {
    const claim = index.claims[place], result = outcome(cell, cell.rows[place], claim);
    const about = make("div", { class: "detail" },
      `${claim.id} · ${LABELS.get(claim.label)} · `, make("span", { class: result }, `answer ${result}`));
    const anchor = make("a", { href: link(claim), "data-place": place }, claim.text.slice(0, 200), about);
    byId("list").append(make("li", {}, anchor));
  }
  shown += PAGE;
  byId("more").hidden = shown >= matches.length;
}

// A page opened from a file may not fetch, but it may load a script. Each of those calls this.
function received(name, details) {
  files.get(name).resolve(details);
}

async function loadDetails(cell, row) {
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

function picture(details) {
  const frame = make("div", { class: "picture" }, make("img", { src: `claims/images/${details.image}`, alt: "The claim's image" }));
  if (!details.heat) {
    const why = "No heat map: where this model's image tokens lie is unknown, or the file is from an earlier release.";
    return [frame, make("p", { class: "detail" }, why)];
  }
  const count = details.heat.mass.length, heat = make("div", { class: "heat" }), caption = make("span", {});
  heat.style.background = `url(data:image/png;base64,${details.heat.png}) 0 0 / 100% ${100 * count}%`;
  const slider = make("input", { type: "range", min: 1, max: count, value: count, "aria-label": "Layer" });
  const toggle = make("input", { type: "checkbox", checked: "" });
  const update = () => {
    heat.hidden = !toggle.checked;
    heat.style.backgroundPositionY = `${100 * (slider.value - 1) / Math.max(count - 1, 1)}%`;
    const share = (100 * details.heat.mass[slider.value - 1]).toFixed(1);
    caption.textContent = ` The last token's attention at layer ${slider.value}, scaled to its peak. ${share}% of it is on the image.`;
  };
  slider.oninput = toggle.oninput = update;
  update();
  frame.append(heat);
  return [frame, slider, make("label", { class: "detail" }, toggle, caption)];
}

function scorePlot(cell, scores) {
  const reach = Math.max(1e-3, ...Object.values(scores).flat().map(Math.abs)), last = cell.layers.at(-1);
  const x = (layer) => 70 + 300 * (layer - cell.layers[0]) / Math.max(last - cell.layers[0], 1);
  const y = (score) => 60 - 45 * score / reach;
  const label = (left, top, text, more = {}) => make("text", { x: left, y: top, fill: "#555", ...more }, text);
  const lines = Object.entries(index.poolings).flatMap(([name, title], place) => [
    make("polyline", { fill: "none", stroke: COLOURS[place], "stroke-width": 2, "stroke-linecap": "round",
      points: [scores[name][0], ...scores[name]].map((score, n) => `${x(cell.layers[Math.max(n - 1, 0)])},${y(score)}`).join(" ") }),
    label(150 + 80 * place, 125, title, { fill: COLOURS[place] }),
  ]);
  return make("svg", { viewBox: "0 0 380 130", role: "img", "aria-label": "Held-out probe score by layer" },
    make("line", { x1: 70, x2: 370, y1: 60, y2: 60, stroke: "#999", "stroke-dasharray": "4 3" }), ...lines,
    label(0, 15, "Supported"), label(0, 28, `+${reach.toPrecision(2)}`), label(0, 98, `−${reach.toPrecision(2)}`),
    label(0, 111, "Refuted"), label(70, 125, `Layer ${cell.layers[0]}`), label(370, 125, `${last}`, { "text-anchor": "end" }));
}

async function fillSection(section, cell, row, claim) {
  const result = outcome(cell, row, claim), text = index.texts[cell.text[row]];
  section.append(make("h3", {}, `${cell.label}: `, make("span", { class: result },
    result === "unparsed" ? "unparsed" : `${LABELS.get(cell.answer[row])}, which is ${result}`)));
  const details = await loadDetails(cell, row).catch(() => null);
  if (!details) return section.append("The folder claims/ has to lie beside this page.");
  const evidence = [...(details.image ? picture(details) : []), text ? make("pre", {}, text) : null];
  const probe = details.scores ? [
    make("div", {}, `The held-out mean-pool probe says ${LABELS.get(cell.probe[row])}, under the ${cell.protocol} protocol.`),
    scorePlot(cell, details.scores),
  ] : ["This claim lacks another format, so it has no probe score."];
  section.append(make("div", { class: "sides" },
    make("div", {}, ...evidence, details.image || text ? null : "No evidence is shown."),
    make("div", {},
      `Response${details.stop_reason === "length" ? " (cut off)" : ""}:`, make("pre", {}, cell.response[row]),
      make("p", {}, `Margin for Supported: ${cell.margin[row]} nats.`), ...probe,
      make("details", {}, make("summary", {}, "Prompt"), make("pre", {}, details.prompt)))));
}

function linkedClaim() {
  const id = new URLSearchParams(location.hash.slice(1)).get("claim");
  return id === null ? matches[0] ?? 0 : index.claims.findIndex((claim) => claim.id === id);
}

function showClaim(place) {
  const claim = index.claims[place], main = byId("claim"), first = chosenCell();
  if (!claim) return main.replaceChildren("This study has no claim with the id in the link.");
  for (const anchor of byId("list").querySelectorAll("a")) anchor.toggleAttribute("aria-current", anchor.dataset.place == place);
  const facts = [["Label", LABELS.get(claim.label)], ["Group", claim.group], ...Object.entries(claim.columns)];
  main.replaceChildren(
    make("a", { href: link(claim), class: "detail" }, `Link to claim ${claim.id}`), make("h2", {}, claim.text),
    make("p", { class: "detail" }, facts.map(([name, value]) => `${name}: ${value.slice(0, 200)}`).join(" · ")));
  for (const cell of [first, ...index.cells.filter((other) => other !== first && other.model === first.model)]) {
    if (cell.rows[place] !== null) fillSection(main.appendChild(make("section", {})), cell, cell.rows[place], claim);
  }
  main.scrollTop = 0;
}

function followLink() {
  const wanted = new URLSearchParams(location.hash.slice(1)), before = chosenCell();
  if (index.cells.some((cell) => cell.model === wanted.get("model") && cell.format === wanted.get("format"))) {
    controls.model.value = wanted.get("model");
    controls.format.value = wanted.get("format");
  }
  if (chosenCell() !== before) filter();
  showClaim(linkedClaim());
}

buildFilters();
filter();
followLink();
byId("more").onclick = showMore;
addEventListener("hashchange", followLink);
