// The page of marks: a list of one run's claims, and one of them open. What it shows is kept in the address.
function asked() {
  return Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
}

function addressWith(changes) {
  return "#" + new URLSearchParams({ ...asked(), ...changes });
}

function truth({ id, isTrue }) {
  return `${id} · ${isTrue ? "true" : "false"} of its chart`;
}

function listClaims(run) {
  byId("list").replaceChildren(...run.claims.map((claim) => {
    const anchor = make("a", { href: addressWith({ claim: claim.id }) }, claim.text, note(truth(claim)));
    // The chosen head stays, so that it can be followed from claim to claim.
    anchor.onclick = () => void (anchor.href = addressWith({ claim: claim.id }));
    return make("li", {}, anchor);
  }));
}

let listedRun = null;

async function showMarks(runs) {
  const view = asked(), address = location.hash, run = runs.find(({ number }) => `${number}` === view.run) ?? runs[0];
  const row = Math.max(0, run.claims.findIndex(({ id }) => id === view.claim)), claim = run.claims[row];
  if (run !== listedRun) listClaims(listedRun = run);
  byId("run").selectedIndex = run.number;
  byId("list").querySelectorAll("a").forEach((anchor, n) => anchor.ariaCurrent = n === row ? "true" : null);
  const remember = (choice) => history.replaceState(null, "", addressWith(choice));
  const viewer = await marksViewer(run, row, view, remember).catch(folderNotice);
  if (address !== location.hash) return; // Another claim was opened meanwhile.
  byId("content").replaceChildren(make("h2", {}, claim.text), note(`${truth(claim)} · ${run.title}`), viewer);
  if (view.claim) byId("content").scrollIntoView();
}

load("marks/runs").then((runs) => {
  byId("filters").hidden = !runs.length;
  if (!runs.length) return;
  byId("run").append(...runs.map(({ title }) => make("option", {}, title)));
  byId("run").onchange = () => location.hash = `run=${byId("run").selectedIndex}`;
  addEventListener("hashchange", () => showMarks(runs));
  showMarks(runs);
}, () => byId("content").append(folderNotice()));
