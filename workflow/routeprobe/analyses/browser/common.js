// The study's index, and what every part of the page needs. A cell is one model in one format.
const index = JSON.parse(document.getElementById("index").textContent);
const [LOW_LABEL, HIGH_LABEL] = index.labels; // Those that negative and positive scores favour.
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

// "right", "wrong", "unparsed" or "tie" for the name of an answer, and null where there is none.
function outcomeOf(answer, claim) {
  if (answer === null) return null;
  if (answer === index.unparsed) return "unparsed";
  if (answer === index.tie) return "tie";
  return answer === claim.label ? "right" : "wrong";
}

// How the model and the probe did on the claim at this place in the index, or null if the cell lacks that claim.
function resultOf(place, cell, pooling) {
  const claim = index.claims[place], row = cell.rows[place];
  if (row === null) return null;
  return {
    place, claim, cell, row,
    model: outcomeOf(cell.answer[row], claim),
    followUp: outcomeOf(cell.followUp[row], claim),
    probe: outcomeOf(cell.probes[pooling].answer[row], claim),
    isCutOff: cell.isCutOff[row],
  };
}
