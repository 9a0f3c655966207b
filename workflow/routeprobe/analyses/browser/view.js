// The view is all that decides what the page shows. It is kept only in the address, after the "#".
const MOST_VALUES = 200; // A column with more gets no list of its own. The search covers it.

// A choice has a key in the address, a list box, and options as [value, text], of which the first is the default.
// It may have `fits(value, view)`, which says whether an option makes sense beside the rest of a view.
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

// A filter on the values that `valueOf` gives the claims.
function valueFilter(key, label, valueOf) {
  const values = [...new Set(index.claims.map(valueOf))].sort(new Intl.Collator("en", { numeric: true }).compare);
  const options = values.map((value) => [value, value.slice(0, 60) || "(empty)"]);
  return filter(key, label, options, (result, value) => valueOf(result.claim) === value);
}

const OWN_FILTERS = index.columns
  .map((name, column) => [name, (claim) => claim.columns[column]])
  .filter(([, valueOf]) => new Set(index.claims.map(valueOf)).size <= MOST_VALUES)
  .map(([name, valueOf], n) => ({ ...valueFilter(`column.${name}`, name, valueOf), id: `column-${n}` }));
const STUDY_CHOICES = [
  choice("model", kind.modelLabel, index.cells.map((cell) => [cell.model, cell.model])),
  {
    ...choice("format", "Format", index.cells.map((cell) => [cell.format, cell.label])),
    fits: (format, view) => Boolean(cellOf({ ...view, format })),
  },
  ...kind.choices,
];
const CHOICES = [...STUDY_CHOICES, ...OWN_FILTERS];
const DEFAULTS = {
  [NOUN]: null, // The first that matches.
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

// The view, with the first option that fits in place of each that does not, such as a format that a log lacks.
function fitted(view) {
  const made = { ...view };
  for (const { key, options, fits } of CHOICES) {
    if (fits && !fits(made[key], made)) [made[key]] = options.find(([value]) => fits(value, made));
  }
  return made;
}

// The view that the address holds, and the parts of the address that were ignored.
function readAddress() {
  const parts = [...new URLSearchParams(location.hash.slice(1))], isUsed = (part) => isPossible(...part);
  const asked = { ...DEFAULTS, ...Object.fromEntries(parts.filter(isUsed)) }, view = fitted(asked);
  const ignored = parts.filter((part) => !isUsed(part) || view[part[0]] !== asked[part[0]]).map((part) => part.join("="));
  return { view: { ...view, page: Number(view.page) }, ignored };
}

// The model and the format are always named, so that a link outlives a change in their order.
function addressOf(view) {
  const isNamed = ([key, value]) => key === "model" || key === "format" || value !== DEFAULTS[key];
  return "#" + new URLSearchParams(Object.entries(view).filter(isNamed));
}

function cellOf(view) {
  return index.cells.find((cell) => cell.model === view.model && cell.format === view.format);
}

// The view's choices that are not filters. They decide what is said of a claim.
function standpoint(view) {
  return CHOICES.filter(({ keeps }) => !keeps).map(({ key }) => view[key]);
}
