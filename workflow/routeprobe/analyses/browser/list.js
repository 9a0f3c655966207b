// The claims that match a view: finding them, counting them and listing them.

// A lone letter or digit names something, like the D of "Bar D", so it must stand alone. Others may be part of a word.
function wordPattern(word) {
  const escaped = word.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
  return new RegExp(/^[a-z0-9]$/i.test(word) ? `\\b${escaped}\\b` : escaped, "i");
}

function searchedTexts({ claim, cell, row }) {
  return [claim.text, claim.id, claim.group, cell.response[row], index.texts[cell.text[row]], ...claim.columns];
}

// The results that match, and whether the search's words had to be gathered from several texts of a claim.
// One text with all the words comes first: a table names every row, so gathering always would find too much.
function matching(view) {
  const cell = cellOf(view), filters = CHOICES.filter(({ key, keeps }) => keeps && view[key] !== null);
  const kept = index.claims
    .map((_, place) => resultOf(place, cell, view.pooling))
    .filter((result) => result && filters.every(({ key, keeps }) => keeps(result, view[key])));
  const patterns = view.search.split(/\s+/).filter(Boolean).map(wordPattern);
  const holdsAll = (text) => patterns.every((pattern) => pattern.test(text));
  const results = kept.filter((result) => searchedTexts(result).some(holdsAll));
  if (results.length || patterns.length < 2) return { results, isGathered: false };
  const gathered = kept.filter((result) => holdsAll(searchedTexts(result).join("\n")));
  return { results: gathered, isGathered: gathered.length > 0 };
}

function tallyLines(results, isGathered) {
  const count = (field, value) => results.filter((result) => result[field] === value).length;
  const tally = (field, values) => values.map((value) => `${count(field, value)} ${value}`).join(", ");
  const cutOff = count("isCutOff", true), unprobed = count("probe", null);
  const asked = results.length - count("followUp", null);
  return [
    isGathered && "No one text holds all the words, so they were gathered from a claim's several texts.",
    `Model: ${tally("model", ["right", "wrong", "unparsed"])}${cutOff ? `; ${cutOff} of these cut off` : ""}`,
    asked && `Final answer asked for ${asked} of the unparsed: ${tally("followUp", ["right", "wrong"])}`,
    `Probe: ${tally("probe", ["right", "wrong"])}, ${count("probe", "tie")} tied${unprobed ? `; ${unprobed} not probed` : ""}`,
  ].filter(Boolean);
}

function listItem(result) {
  const about = make("div", { class: "detail" },
    `${result.claim.id} · label ${result.claim.label} · `, make("span", { class: result.model }, `answer ${result.model}`),
    result.isCutOff && ", cut off");
  return make("li", {}, make("a", { "data-place": result.place }, result.claim.text.slice(0, 200), about));
}

let listed = null;

// Show the view's pages of results, and as many more as it takes to reach the open claim. Returns that count of pages.
function showList(view, { results, isGathered }, openPlace) {
  const openAt = results.findIndex((result) => result.place === openPlace);
  const pages = Math.max(view.page, Math.ceil((openAt + 1) / index.perPage));
  const shown = results.slice(0, pages * index.perPage);
  byId("count").textContent = `${results.length} of ${cellOf(view).answer.length} claims`;
  byId("tally").replaceChildren(...tallyLines(results, isGathered).map((line) => make("div", {}, line)));
  byId("more").hidden = shown.length === results.length;

  // An unchanged list keeps its elements, and so the focus.
  const content = JSON.stringify([view.model, view.format, shown.map((result) => result.place)]);
  if (content !== listed) byId("list").replaceChildren(...shown.map(listItem));
  listed = content;
  byId("list").querySelectorAll("a").forEach((anchor, n) => {
    anchor.href = addressOf({ ...view, claim: shown[n].claim.id });
    anchor.ariaCurrent = n === openAt ? "true" : null;
    anchor.tabIndex = n === Math.max(openAt, 0) ? 0 : -1; // The list is one stop for Tab, and arrows move within it.
  });
  return pages;
}
