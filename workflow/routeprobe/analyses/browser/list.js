// The claims that match a view: finding them, counting them and listing them.

// A lone letter or digit names something, like the D of "Bar D", so it must stand alone. Others may be part of a word.
function wordPattern(word) {
  const escaped = word.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
  return new RegExp(/^[a-z0-9]$/i.test(word) ? `\\b${escaped}\\b` : escaped, "i");
}

function searchedTexts(result) {
  const { claim, cell, row } = result;
  return [claim.text, claim.id, claim.group, cell.response[row], ...kind.searched(result), ...claim.columns];
}

// The results that match, and whether the search's words had to be gathered from several texts of a claim.
// One text with all the words comes first: a table names every row, so gathering always would find too much.
function matching(view) {
  const cell = cellOf(view), filters = CHOICES.filter(({ key, keeps }) => keeps && view[key] !== null);
  const kept = index.claims
    .map((_, place) => resultOf(place, cell, view))
    .filter((result) => result && filters.every(({ key, keeps }) => keeps(result, view[key], view)));
  const patterns = view.search.split(/\s+/).filter(Boolean).map(wordPattern);
  const holdsAll = (text) => patterns.every((pattern) => pattern.test(text));
  const results = kept.filter((result) => searchedTexts(result).some(holdsAll));
  if (results.length || patterns.length < 2) return { results, isGathered: false };
  const gathered = kept.filter((result) => holdsAll(searchedTexts(result).join("\n")));
  return { results: gathered, isGathered: gathered.length > 0 };
}

function countOf(results, field, value) {
  return results.filter((result) => result[field] === value).length;
}

// Such as "3 right, 2 wrong".
function tally(results, field, values) {
  return values.map((value) => `${countOf(results, field, value)} ${value}`).join(", ");
}

function tallyLines(view, results, isGathered) {
  const gathered = `No one text holds all the words, so they were gathered from a ${NOUN}'s several texts.`;
  return [isGathered && gathered, ...kind.tally(results), causeTally(results, cellOf(view))].filter(Boolean);
}

function listItem(result) {
  const about = make("div", { class: "detail" }, `${result.claim.id} · `, ...kind.summary(result), result.isCutOff && ", cut off",
    result.cause && ` · ${result.cause}`);
  return make("li", {}, make("a", { "data-place": result.place }, result.claim.text.slice(0, 200), about));
}

let listed = null;

// Show the view's pages of results, and as many more as it takes to reach the open claim. Returns that count of pages.
function showList(view, { results, isGathered }, openPlace) {
  const openAt = results.findIndex((result) => result.place === openPlace);
  const pages = Math.max(view.page, Math.ceil((openAt + 1) / index.perPage));
  const shown = results.slice(0, pages * index.perPage);
  byId("count").textContent = `${results.length} of ${cellOf(view).response.length} ${NOUN}s`;
  byId("tally").replaceChildren(...tallyLines(view, results, isGathered).map((line) => make("div", {}, line)));
  byId("save").disabled = !results.length;
  byId("more").hidden = shown.length === results.length;

  // An unchanged list keeps its elements, and so the focus.
  const content = JSON.stringify([standpoint(view), shown.map((result) => result.place)]);
  if (content !== listed) byId("list").replaceChildren(...shown.map(listItem));
  listed = content;
  byId("list").querySelectorAll("a").forEach((anchor, n) => {
    anchor.href = addressOf({ ...view, [NOUN]: shown[n].claim.id });
    anchor.ariaCurrent = n === openAt ? "true" : null;
    anchor.tabIndex = n === Math.max(openAt, 0) ? 0 : -1; // The list is one stop for Tab, and arrows move within it.
  });
  return pages;
}
