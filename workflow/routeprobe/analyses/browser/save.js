// The view's answers as a CSV file. As in the study's own tables, text that a spreadsheet would run gets an apostrophe.
const FORMULA = /^([\t\r]|\s*[=+\-@＝＋－＠])/;
const NEGATIVE_NUMBER = /^ *-\d[\d.,]*%? *$/;

function csvField(value) {
  const text = typeof value === "boolean" ? (value ? "True" : "False") : String(value ?? "");
  const safe = FORMULA.test(text) && !NEGATIVE_NUMBER.test(text) ? `'${text}` : text;
  // Every field is quoted, since some spreadsheets also split at a semicolon or a tab.
  return `"${safe.replaceAll('"', '""')}"`;
}

// By name, a function from a result to its value.
function savedColumns() {
  const causes = [
    ["cause", (result) => result.cause],
    ["explanation", ({ explained }) => index.sentences[explained?.why]],
    ...index.trials.map(([name], trial) => [name, (result) => trialOutcome(result, trial)]),
  ];
  const ours = new Map([
    ["model", ({ cell }) => cell.model],
    ["format", ({ cell }) => cell.format],
    ["id", ({ claim }) => claim.id],
    ["group", ({ claim }) => claim.group],
    [NOUN, ({ claim }) => claim.text],
    ["response", ({ cell, row }) => cell.response[row]],
    ...Object.entries(kind.saved),
    ...HAS_CAUSES ? causes : [],
  ]);
  const own = index.columns.map((name, column) => [ours.has(name) ? `column.${name}` : name, ({ claim }) => claim.columns[column]]);
  return [...ours, ...own];
}

function saveView(view) {
  const columns = savedColumns(), rows = matching(view).results.map((result) => columns.map(([, valueOf]) => valueOf(result)));
  const lines = [columns.map(([name]) => name), ...rows].map((fields) => `${fields.map(csvField).join(",")}\n`);
  const href = URL.createObjectURL(new Blob(lines, { type: "text/csv;charset=utf-8" }));
  make("a", { href, download: `${[view.model, view.format, view.cause].filter(Boolean).join("-")}.csv` }).click();
}
