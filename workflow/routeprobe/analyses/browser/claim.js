// The open claim, and the parts that it is made of in either kind of study.
async function loadDetails(prefix, { cell, row }) {
  return (await load(`${prefix}${index.cells.indexOf(cell)}-${Math.floor(row / index.perFile)}`))[row % index.perFile];
}

// Add to the element what `parts` makes of the result's details, which are in the files whose names have this prefix.
function fillWhenLoaded(element, prefix, result, parts) {
  element.ariaBusy = "true";
  loadDetails(prefix, result)
    .then(parts, () => [folderNotice()])
    .then((children) => {
      element.append(...children.filter(Boolean));
      element.ariaBusy = null;
    });
  return element;
}

// A result's section. What stands below the heading and the `lead` comes from `parts`, once the details are loaded.
function sectionOf(result, heading, lead, parts) {
  return fillWhenLoaded(make("section", {}, make("h3", {}, ...heading), ...lead), "", result, parts);
}

// Columns that stand side by side where there is room. Each is a list of elements, and an empty one is left out.
function sides(...columns) {
  const filled = columns.filter((column) => column.some(Boolean));
  return make("div", { class: "sides" }, ...filled.map((column) => make("div", {}, ...column)));
}

// A line of [name, value] pairs, and then of the claim's values in the user's own columns.
function facts(claim, pairs) {
  const own = index.columns.map((name, column) => [name, claim.columns[column]]).filter(([, value]) => value);
  return note([...pairs, ["Group", claim.group], ...own].map(([name, value]) => `${name}: ${value.slice(0, 200)}`).join(" · "));
}

function picture(name, alt = "The image that the model was shown") {
  return make("div", { class: "picture" }, make("img", { src: `claims/images/${name}`, alt }));
}

function heatedPicture({ image, heat }) {
  const element = heatMap(picture(image), heat);
  element.show(readAddress().view);
  return element;
}

function responsePart({ cell, row, isCutOff }) {
  return [
    make("h4", {}, "The model's response", isCutOff && " (cut off)"),
    cell.response[row].trim() ? make("pre", {}, cell.response[row]) : note("The response is empty."),
    isCutOff && note("It reached the limit on its length (generation.max_new_tokens), so more may have followed."),
  ];
}

// `words` are the two texts that the margin is between and `names` what they stand for, the low side first in both.
function marginPart(margin, words, names, explains, heading = "Margin") {
  const side = margin ? `in favour of ${names[Number(margin > 0)]}` : "a tie";
  return [
    make("h4", {}, heading),
    make("p", { class: "margin" }, `${signed(margin)} nats, ${side}.`),
    explains && note(`The margin is the log-probability of “${words[1]}” less that of “${words[0]}” when the model is ` +
      "made to answer at once, so it can disagree with the response. At 0 the two are equally likely, and at ±0.69 nats " +
      "one is twice as likely."),
  ];
}

function servedNote() {
  return note("A server gives only the response. So there is no margin, probe, lens or heat map, and the prompt is shown " +
    "without the server's chat template.");
}

function promptPart({ prompt }) {
  return folded("Prompt", make("pre", {}, prompt));
}

// The claim's results in those of these cells that have one, with the view's own cell first.
function resultsIn(cells, place, view) {
  return [...new Set([cellOf(view), ...cells])].map((cell) => resultOf(place, cell, view)).filter(Boolean);
}

function fillClaim(view, place) {
  const claim = index.claims[place];
  byId("content").replaceChildren(...claim ? [make("h2", { tabindex: -1 }, claim.text), ...kind.content(place, view)] : []);
}

// Why the open claim is not in the list, or why none is open.
function absence(view, place, results) {
  if (results.some((result) => result.place === place)) return null;
  if (view[NOUN] === null) return `No ${NOUN} matches the filters and the search.`;
  if (place < 0) return `This study has no ${NOUN} with the id in the link.`;
  const cell = cellOf(view), why = cell.rows[place] === null ? kind.lack(cell) : "it does not match the filters and the search";
  return `This ${NOUN} is not in the list, because ${why}.`;
}

let opened = null;

// Show the claim at this place in the index, or none for -1. Returns whether another claim was open before.
function showClaim(view, place) {
  const before = opened, claim = index.claims[place];
  opened = [place, ...standpoint(view)];
  // An unchanged claim keeps its elements, so that its slider keeps the focus.
  if (JSON.stringify(opened) !== JSON.stringify(before)) fillClaim(view, place);
  for (const element of document.querySelectorAll(".heat-map")) element.show(view);
  byId("link").hidden = !claim;
  if (claim) Object.assign(byId("link"), { textContent: `Link to ${NOUN} ${claim.id}`, href: addressOf({ ...view, [NOUN]: claim.id }) });
  return place !== before?.[0];
}
