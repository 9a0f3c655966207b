// The study's index, and what every part of the page needs. A cell is one model or log in one format. A question is held
// as a claim, and a result is how one cell did on one claim.
//
// What differs between studies of claims and of questions is in `kind`, which the scripts of either define:
//   choices                     its list boxes, after those for the model and the format
//   modelLabel, columnsLabel    what stands beside the first list box, and above those for the user's own columns
//   judge(claim, cell, row, view)   the fields of a result that the choices and the hooks below read
//   searched(result)            further texts for the search
//   tally(results)              lines of counts
//   summary(result)             what a list item says after the id
//   saved                       by name, the saved file's further columns, as functions of a result
//   lack(cell)                  why the cell has no result for a claim
//   content(place, view)        the elements of an open claim, below its heading
const index = JSON.parse(document.getElementById("index").textContent);
const NOUN = index.noun;
const byId = (id) => document.getElementById(id);
const signed = new Intl.NumberFormat("en", { maximumSignificantDigits: 3, signDisplay: "exceptZero" }).format;
const SVG_TAGS = ["svg", "polyline", "line", "circle", "text"];

// An element with these attributes and children. Text only ever enters the page here, as text nodes.
function make(tag, attributes, ...children) {
  const isSvg = SVG_TAGS.includes(tag);
  const node = isSvg ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.filter(Boolean));
  return node;
}

function note(...children) {
  return make("p", { class: "detail" }, ...children);
}

function folded(title, ...children) {
  return make("details", {}, make("summary", {}, title), ...children);
}

const files = new Map();

// A page opened from a file may not fetch, but it may load a script. Each of those calls this.
function received(name, details) {
  files.get(name).resolve(details);
}

// A promise of what the script of this name in claims/ holds.
function load(name) {
  if (!files.has(name)) {
    const file = {};
    file.promise = new Promise((resolve, reject) => Object.assign(file, { resolve, reject }));
    files.set(name, file);
    const script = make("script", { src: `claims/${name}.js` });
    script.onerror = file.reject;
    document.head.append(script);
  }
  return files.get(name).promise;
}

function folderNotice() {
  return make("p", { class: "notice" }, "The folder claims/ has to lie beside this page.");
}

// The result of the claim at this place in the index, or null if the cell lacks that claim.
function resultOf(place, cell, view) {
  const claim = index.claims[place], row = cell.rows[place];
  if (row === null) return null;
  const explained = explainedAt(cell, row);
  return { place, claim, cell, row, explained, cause: explained?.cause, isCutOff: cell.isCutOff[row], ...kind.judge(claim, cell, row, view) };
}
