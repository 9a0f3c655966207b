// The two pictures of a claim: the heat map over its chart, and a score by layer.
const COLOURS = { mean: "#B85000", last: "#0072B2", lens: "#0072B2" };
const percent = new Intl.NumberFormat("en", { style: "percent", maximumSignificantDigits: 2 }).format;

// The chart's frame with its heat map, slider and key. The element's `show(view)` draws the view's layer.
function heatMap(frame, { png, peak, mass }) {
  const count = mass.length, heat = frame.appendChild(make("div", { class: "heat" }));
  heat.style.background = `url(data:image/png;base64,${png}) 0 0 / 100% ${100 * count}%`;
  const slider = make("input", { type: "range", min: 1, max: count, "aria-label": "Layer", autocomplete: "off" });
  const toggle = make("input", { type: "checkbox", autocomplete: "off" });
  const reading = make("div", { class: "heat-reading" }), top = make("span", {}), scale = make("span", { class: "scale" });
  scale.style.backgroundImage = `url(data:image/png;base64,${index.heatKey})`;
  const draw = () => {
    const place = slider.value - 1;
    heat.hidden = !toggle.checked;
    heat.style.backgroundPositionY = `${100 * place / Math.max(count - 1, 1)}%`;
    const isRecurrent = mass[place] === null;
    reading.textContent = `Layer ${slider.value} of ${count}` + (isRecurrent
      ? " is recurrent, and has no attention to show." : `: ${percent(mass[place])} of the attention is on the image.`);
    top.textContent = isRecurrent ? "" : `${peak[place]} times the image's average`;
  };
  // Browsers limit how often the address may change, so a drag is drawn at once and recorded when it ends.
  slider.oninput = draw;
  slider.onchange = () => go({ layer: slider.value }, "slider");
  toggle.onchange = () => go({ heat: toggle.checked ? "on" : "off" });
  const element = make("div", { class: "heat-map" }, frame, slider, reading,
    make("div", { class: "key detail" }, "None", scale, top),
    make("label", { class: "detail" }, toggle, " Show the heat map"),
    note("The heat map shows where the prompt's last token attends at this layer, averaged over heads. The colours " +
      "run from no attention to this layer's peak. Where the model looks need not be what decides its answer."));
  element.show = (view) => {
    slider.value = view.layer ?? count;
    toggle.checked = view.heat !== "off";
    draw();
  };
  return element;
}

// Each named list of scores by layer as a line, with a mark on the chosen one. `low` and `high` name the two sides of 0.
function scorePlot(layers, scores, { chosen, markedLayer, title, low, high }) {
  const [left, right, top, bottom] = [66, 366, 22, 142], middle = (top + bottom) / 2;
  const reach = Math.max(...Object.values(scores).flat().map(Math.abs)) || 1, span = layers.at(-1) - layers[0];
  const x = (layer) => left + (right - left) * (span ? (layer - layers[0]) / span : 0.5);
  const y = (score) => middle - (middle - top) * score / reach;
  const text = (atX, atY, anchor, content) => make("text", { x: atX, y: atY, "text-anchor": anchor }, content);
  const rule = (x1, y1, x2, y2, kind) => make("line", { x1, y1, x2, y2, class: kind });
  const line = (name) => make("polyline", {
    stroke: COLOURS[name], class: name === chosen ? "chosen" : "other",
    // The first point stands twice, so that a single layer shows as a dot.
    points: [0, ...layers.keys()].map((n) => `${x(layers[n])},${y(scores[name][n])}`).join(" "),
  });
  const ticks = layers.filter((_, n) => n % Math.ceil(layers.length / 7) === 0);
  const marked = scores[chosen][layers.indexOf(markedLayer)], markText = `layer ${markedLayer}: ${signed(marked)}`;
  const names = [...Object.keys(scores).filter((name) => name !== chosen), chosen];
  return make("svg", { viewBox: "0 0 380 178", role: "img", "aria-label": `${title} by layer, with a mark at ${markText}` },
    ...[reach, 0, -reach].flatMap((score) => [
      rule(left, y(score), right, y(score), score ? "grid" : "zero"), text(left - 8, y(score) + 4, "end", signed(score))]),
    text(left - 8, y(reach / 2) + 4, "end", high), text(left - 8, y(-reach / 2) + 4, "end", low),
    ...ticks.map((layer) => text(x(layer), bottom + 17, "middle", `${layer}`)),
    text((left + right) / 2, bottom + 32, "middle", "Layer"),
    rule(x(markedLayer), top - 6, x(markedLayer), bottom, "marker"),
    ...names.map(line),
    make("circle", { cx: x(markedLayer), cy: y(marked), r: 5, fill: marked ? COLOURS[chosen] : "white" }),
    text(Math.min(x(markedLayer), right - 45), top - 10, "middle", markText));
}

function plotKey(titles) {
  return make("div", { class: "key detail" }, ...Object.entries(titles).map(([name, title]) =>
    make("span", {}, make("span", { class: "swatch", style: `background: ${COLOURS[name]}` }), title)));
}

function scoreTable(layers, scores, titles) {
  const row = (tag, cells) => make("tr", {}, ...cells.map((cell) => make(tag, {}, cell)));
  return folded("Scores by layer", make("table", {}, row("th", ["Layer", ...Object.values(titles)]),
    ...layers.map((layer, n) => row("td", [`${layer}`, ...Object.keys(titles).map((name) => signed(scores[name][n]))]))));
}
