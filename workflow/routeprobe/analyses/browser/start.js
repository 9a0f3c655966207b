// The controls. Each only changes the address, and the page is then drawn from the address alone.
const isStacked = matchMedia("(max-width: 52rem)"); // As in the style sheet: the claim lies below the list.
let pagesShown = 1;

function placeOf(id) {
  return index.claims.findIndex((claim) => claim.id === id);
}

// Draw the page. Returns whether the address names a claim that was not open before.
function render() {
  const { view, ignored } = readAddress(), found = matching(view);
  const place = view[NOUN] === null ? found.results[0]?.place ?? -1 : placeOf(view[NOUN]);
  for (const { key, id, options, fits } of CHOICES) {
    byId(id).selectedIndex = options.findIndex(([value]) => value === view[key]);
    if (fits) options.forEach(([value], n) => byId(id).options[n].disabled = !fits(value, view));
  }
  if (byId("search").value !== view.search) byId("search").value = view.search;
  byId("ignored").textContent = ignored.length ? `This study has nothing for part of the link: ${ignored.join(", ")}` : "";
  byId("absence").textContent = absence(view, place, found.results);
  pagesShown = showList(view, found, place);
  const isAnother = showClaim(view, place);
  if (isAnother) byId("claim").scrollTop = 0;
  return isAnother && view[NOUN] !== null;
}

// Change the view. A run of one `gesture`, such as typing, is a single step for Back.
function go(changes, gesture = null) {
  const address = addressOf(fitted({ ...readAddress().view, ...changes }));
  if (gesture && history.state === gesture) history.replaceState(gesture, "", address);
  else if (address !== location.hash) history.pushState(gesture, "", address);
  render();
}

// Change a filter or the search, and close the open claim if it no longer matches.
function narrow(changes, gesture) {
  const view = { ...readAddress().view, ...changes };
  const stays = matching(view).results.some((result) => result.claim.id === view[NOUN]);
  go({ ...changes, page: 1, [NOUN]: stays ? view[NOUN] : null }, gesture);
}

function listBox({ key, id, label, options, keeps }) {
  const select = make("select", { id }, ...options.map(([value, text]) => make("option", { value: value ?? "" }, text)));
  // A choice that is no filter, such as another model, keeps the claim open, so that it can be compared.
  select.onchange = () => (keeps ? narrow : go)({ [key]: options[select.selectedIndex][0] });
  return make("label", {}, make("span", {}, label), select);
}

function currentItem() {
  return byId("list").querySelector("a[tabindex='0']");
}

function openItem(anchor, gesture) {
  go({ [NOUN]: index.claims[anchor.dataset.place].id, page: pagesShown }, gesture);
}

function enterClaim() {
  byId("content").querySelector("h2")?.focus({ preventScroll: true });
  if (isStacked.matches) byId("claim").scrollIntoView();
}

function leaveClaim() {
  (currentItem() ?? byId("search")).focus();
}

function followAddress() {
  if (!render()) return;
  if (isStacked.matches) enterClaim();
  else currentItem()?.scrollIntoView({ block: "nearest" });
}

byId("filters").prepend(...STUDY_CHOICES.map(listBox));
if (OWN_FILTERS.length) byId("filters").append(note(kind.columnsLabel), ...OWN_FILTERS.map(listBox));
byId("filters").onsubmit = (event) => event.preventDefault();
byId("search").oninput = (event) => narrow({ search: event.target.value }, "typing");
byId("save").onclick = () => saveView(readAddress().view);
byId("back").onclick = leaveClaim;
byId("claim").onkeydown = (event) => {
  if (event.key === "Escape") leaveClaim();
};
byId("more").onclick = () => {
  const count = byId("list").children.length;
  go({ page: pagesShown + 1 });
  byId("list").children[count].firstChild.focus();
};
byId("list").onclick = (event) => {
  const anchor = event.target.closest("a");
  if (!anchor || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  event.preventDefault();
  openItem(anchor);
  // Enter makes a click with no count. After a mouse's click the focus stays, for the arrows.
  if (event.detail === 0 || isStacked.matches) enterClaim();
};
byId("list").onkeydown = (event) => {
  const item = event.target.closest("li");
  const next = { ArrowDown: item?.nextElementSibling, ArrowUp: item?.previousElementSibling }[event.key];
  if (!next) return;
  event.preventDefault();
  openItem(next.firstChild, "arrows");
  currentItem().focus();
};
addEventListener("hashchange", followAddress);
followAddress();
