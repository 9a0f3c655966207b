// An open question: its evidence, and then a section for each model or log and format that answered it.
const RULES = {
  relaxed: "The relaxed rule accepts a number within 5% of the stated answer, and reads “12%” as 0.12. An answer of 0, and " +
    "all else, must be the same text in any letter case.",
  exact: "The exact rule wants the same text as the stated answer, in any letter case.",
  anls: "The anls rule accepts a text that becomes the stated answer by editing at most half the characters of the longer.",
};
const CHOICE_RULE = "For a choice, the rule wants the right letter, alone or with a full stop before further text.";
const LENS = { lens: "Logit lens" };

function statedPart({ hint, answer, alsoRight, options }) {
  const option = ([letter, text]) => make("li", {}, letter === answer ? make("mark", {}, `${letter}. ${text}`) : `${letter}. ${text}`);
  return [
    hint && make("p", {}, `Hint: ${hint}`),
    options.A !== undefined && make("ul", { class: "options" }, ...Object.entries(options).map(option)),
    make("p", { class: "stated" }, "Stated answer: ", make("b", {}, answer),
      alsoRight.length > 0 && ` (also accepted: ${alsoRight.join("; ")})`),
  ];
}

function chartPart({ images, imageSources }) {
  const names = imageSources.join(", ");
  const caption = images[0]?.startsWith(index.drawnPrefix) ? "This was drawn from the table. It is not the dataset's own." : names;
  if (images.length) return [...images.map((name) => picture(name, "An image of the question")), caption && note(caption)];
  if (logCount < index.cells.length) return [note("The study shows no model an image of this question.")];
  return [note("No chart is shown, because a study without a model opens no image.", names && ` The question is on ${names}.`)];
}

function tablePart({ table, needed, formula }) {
  if (table === null) return [note("This question has no table, so its skill and cells were not looked for.")];
  const { columns, rows } = index.tables[table], marked = new Set(needed.map(String));
  const cell = (text, place) => make("td", {}, marked.has(String(place)) ? make("mark", {}, text) : text);
  const frame = make("div", { class: "data" }, make("table", {},
    make("tr", {}, ...columns.map((name) => make("th", {}, name))),
    ...rows.map((texts, row) => make("tr", {}, ...texts.map((text, column) => cell(text, [row, column]))))));
  // A long table starts at its first marked cell, once it has been laid out.
  requestAnimationFrame(() => frame.scrollTop = (frame.querySelector("td:has(mark)")?.offsetTop ?? 0) - frame.clientHeight / 2);
  return [
    frame,
    formula
      ? note("The stated answer follows from the marked cells as ", make("code", {}, formula), ".")
      : note("No way was found to work out the stated answer from this table, so no cell is marked."),
  ];
}

function scoresPart(result, explains) {
  const rule = result.claim.options.A === undefined ? RULES[index.rule] : CHOICE_RULE;
  return [
    ...Object.entries(SCORES).map(([score, title]) =>
      make("p", { class: "score" }, `${title}: `, make("span", { class: result[score] }, result[score]))),
    explains && note(`${rule} A response is right in substance if a careful reader would accept it, whatever its form. ` +
      "That too is judged by a program."),
  ];
}

function roleNote({ role }, { answer }) {
  if (role === "claim_only") return note("The model is asked the question with no evidence, as a baseline.");
  return role === "turned" && note(`Each option has moved on by one letter, so here the stated answer is ${answer}.`);
}

function lensPart({ lens }, explains) {
  const heading = make("h4", {}, LENS.lens);
  if (!lens) return [heading, note("The lens can't be read, as the model's logits are not its output head's alone.")];
  const layers = [...lens.keys()];
  return [
    heading,
    scorePlot(layers, { lens }, { chosen: "lens", markedLayer: layers.at(-1), title: "The logit lens", low: "Foil", high: "Stated" }),
    explains && note("The lens reads each layer's state through the model's final norm and output head. It gives the stated " +
      "answer's logit less the foil's at the first token where they differ, so it need not end at the margin."),
    scoreTable(layers, { lens }, LENS),
  ];
}

// The images stand here only with a heat map, or where they are not those above.
function shownPart(question, details) {
  if (!details.image) return [];
  if (details.heat) return [heatedPicture(details)];
  const names = [details.image, ...details.furtherImages];
  const why = names.length > 1 ? "the question has several images" : "where this model's image tokens lie is unknown";
  return [...String(names) === String(question.images) ? [] : names.map((name) => picture(name)), note(`No heat map: ${why}.`)];
}

// What the view's own cell answered, and why that was wrong, so that both stand beside the question.
function givenPart(result) {
  if (!result) return [];
  const response = result.cell.response[result.row].trim();
  const given = response ? make("b", {}, response.length > 80 ? `${response.slice(0, 80)}…` : response) : "nothing";
  return [make("p", { class: "given" }, `Given by ${cellName(result.cell)}: `, given, " (", outcomeWord(result), ")"), causePart(result)];
}

// A term is explained in the first section that has it.
function answerSection(result, isOwn, explainsScores, explainsMargin) {
  const { cell, claim } = result, heading = [`${cell.model}, ${cell.label}: `, outcomeWord(result)];
  const scored = [...responsePart(result), ...scoresPart(result, explainsScores)];
  const cause = !isOwn && causePart(result), trials = trialsPart(result, isOwn);
  if (cell.isLog) {
    return make("section", {}, make("h3", {}, ...heading), cause, ...scored, trials,
      note("Of a log, only the response is read. So there is no prompt, margin, lens or heat map, and a cut-off is not marked."));
  }
  return sectionOf(result, heading, [cause, trials], (details) => {
    if (cell.isServed) {
      const names = details.image ? [details.image, ...details.furtherImages] : [];
      return [sides([roleNote(cell, details), ...scored, servedNote(), promptPart(details)],
        String(names) === String(claim.images) ? [] : names.map((name) => picture(name)))];
    }
    const { margin, answer, foil } = details, title = `Margin of “${answer}” against its foil, “${foil}”`;
    const said = [roleNote(cell, details), ...scored,
      ...marginPart(margin, [foil, answer], ["the foil", "the stated answer"], explainsMargin, title),
      explainsMargin && note("A foil is a wrong answer of the same type. The model may prefer a third answer to both."),
      promptPart(details)];
    return [sides(said, [...shownPart(claim, details), ...lensPart(details, explainsMargin)])];
  });
}

function questionContent(place, view) {
  const question = index.claims[place], results = resultsIn(index.cells, place, view);
  const own = results.find(({ cell }) => cell === cellOf(view));
  const firstMeasured = results.find(({ cell }) => !cell.isLog && !cell.isServed);
  // Only a choice has options to turn, so others do not lack that.
  const lacking = index.cells.filter((cell) => cell.rows[place] === null && cell.role !== "turned");
  return [
    ...statedPart(question),
    ...givenPart(own),
    facts(question, [["Answer type", question.type], ["Skill", question.skill]]),
    make("div", { class: "evidence" }, sides(chartPart(question), tablePart(question))),
    ...results.map((result, n) => answerSection(result, result === own, n === 0, result === firstMeasured)),
    lacking.length > 0 && note(`There is no answer to this question from: ${lacking.map(cellName).join("; ")}.`),
  ].filter(Boolean);
}
