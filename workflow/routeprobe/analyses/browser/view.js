// The view is all that decides what the page shows. It is kept only in the address, after the "#".
const MOST_VALUES = 200; // A column with more gets no list of its own. The search covers it.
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

// A choice has a key in the address, a list box, and options as [value, text], of which the first is the default.
function choice(key, label, options) {
  return { key, id: key, label, options: [...new Map(options)] };
}

// A filter is a choice that can be "Any", and otherwise `keeps` only some results.
function filter(key, label, options, keeps) {
  return { ...choice(key, label, [[null, "Any"], ...options]), keeps };
}

function namedFilter(key, label, tests) {
  const options = Object.entries(tests).map(([value, [text]]) => [value, text]);
  return filter(key, label, options, (result, value) => tests[value][1](result));
}

function columnFilter(name, column) {
  const values = [...new Set(index.claims.map((claim) => claim.columns[column]))];
  if (values.length > MOST_VALUES) return null;
  values.sort(new Intl.Collator("en", { numeric: true }).compare);
  const options = values.map((value) => [value, value.slice(0, 60) || "(empty)"]);
  return filter(`column.${name}`, name, options, (result, value) => result.claim.columns[column] === value);
}

const OWN_FILTERS = index.columns.map(columnFilter).filter(Boolean).map((one, n) => ({ ...one, id: `column-${n}` }));
const STUDY_CHOICES = [
  choice("model", "Model", index.cells.map((cell) => [cell.model, cell.model])),
  choice("format", "Format", index.cells.map((cell) => [cell.format, cell.label])),
  namedFilter("outcome", "Answer", OUTCOMES),
  namedFilter("contest", "Probe", CONTESTS),
  choice("pooling", "Probe reads", [["mean", index.poolings.mean], ...Object.entries(index.poolings)]),
];
const CHOICES = [...STUDY_CHOICES, ...OWN_FILTERS];
const DEFAULTS = {
  claim: null, // The first that matches.
  ...Object.fromEntries(CHOICES.map(({ key, options }) => [key, options[0][0]])),
  search: "",
  page: 1,
  layer: null, // The last.
  heat: "on",
};

// Whether the study has what this part of an address asks for.
function isPossible(key, value) {
  const named = CHOICES.find((one) => one.key === key);
  if (named) return named.options.some(([option]) => option === value);
  if (key === "page" || key === "layer") return /^[1-9]\d*$/.test(value);
  return Object.hasOwn(DEFAULTS, key);
}

// The view that the address holds, and the parts of the address that were ignored.
function readAddress() {
  const view = { ...DEFAULTS }, ignored = [];
  for (const [key, value] of new URLSearchParams(location.hash.slice(1))) {
    if (isPossible(key, value)) view[key] = value;
    else ignored.push(`${key}=${value}`);
  }
  view.page = Number(view.page);
  return { view, ignored };
}

// The model and the format are always named, so that a link outlives a change in their order.
function addressOf(view) {
  const isNamed = ([key, value]) => key === "model" || key === "format" || value !== DEFAULTS[key];
  return "#" + new URLSearchParams(Object.entries(view).filter(isNamed));
}

function cellOf(view) {
  return index.cells.find((cell) => cell.model === view.model && cell.format === view.format);
}
