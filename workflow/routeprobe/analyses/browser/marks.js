// One claim's chart with the boxes of its marks, and one head's attention over it.
function markBox([left, top, right, bottom], [width, height], kind) {
  const box = make("div", { class: `box ${kind}` }), share = (pixels, whole) => `${100 * pixels / whole}%`;
  Object.assign(box.style, {
    left: share(left, width), top: share(top, height), width: share(right - left, width), height: share(bottom - top, height),
  });
  return box;
}

function headReading([image, needed, area]) {
  if (!image) return "This head can't attend to the image from there.";
  const onImage = `${percent(image)} of this head's attention is on the image.`;
  if (!area) return `${onImage} It sees no part of the needed marks.`;
  return `${onImage} Of that, ${percent(needed / image)} is on the needed marks, which take ${percent(area / image)} of the area.`;
}

function blockingNote([[, plain], ...blocked], floor) {
  const each = blocked.map(([label, margin]) => `${label.toLowerCase()} ${signed(margin)}`).join(", ");
  return note(`The correct label's margin is ${signed(plain)} nats. With tokens blocked it is: ${each}. ` +
    `Rounding alone moves it by about ${floor.toPrecision(2)}.`);
}

// `wanted` may give the `from`, `layer` and `head` to start with, and `changed` is told those after each change.
async function marksViewer(run, row, wanted = {}, changed = () => {}) {
  const { image, size, needed, other, png, shares, margins } = await load(`marks/${run.number}-${row}`);
  const { places, layers, heads } = run, lines = places.length * layers.length;
  const heat = make("div", { class: "heat" }), reading = make("p", { class: "head-reading" });
  heat.style.background = `url(data:image/png;base64,${png}) 0 0 / ${100 * heads}% ${100 * lines}%`;
  const boxes = make("div", {}, ...other.map((box) => markBox(box, size, "other")), ...needed.map((box) => markBox(box, size, "needed")));
  const select = (name, options) => make("select", { name }, ...options.map(([value, text = value]) => make("option", { value }, `${text}`)));
  const from = select("from", [...places.entries()]), layer = select("layer", layers.map((one) => [one]));
  const head = select("head", Array.from({ length: heads }, (_, one) => [one]));
  const toggle = (element, text) => {
    const box = make("input", { type: "checkbox", checked: "", autocomplete: "off" });
    box.onchange = () => element.hidden = !box.checked;
    return make("label", {}, box, text);
  };
  const draw = () => {
    const line = from.selectedIndex * layers.length + layer.selectedIndex, column = head.selectedIndex;
    heat.style.backgroundPosition = `${100 * column / Math.max(heads - 1, 1)}% ${100 * line / (lines - 1)}%`;
    reading.textContent = headReading(shares.map((part) => part[line * heads + column]));
  };
  const chooseTop = () => {
    layer.selectedIndex = Math.floor(run.top[from.selectedIndex] / heads);
    head.selectedIndex = run.top[from.selectedIndex] % heads;
  };
  const take = (box) => {
    if ([...box.options].some(({ value }) => value === wanted[box.name])) box.value = wanted[box.name];
  };
  const update = () => {
    draw();
    changed({ from: from.value, layer: layer.value, head: head.value });
  };
  const top = make("button", { title: "The head that most favours the needed marks, over all of these sets" }, "Top head");
  top.onclick = () => (chooseTop(), update());
  from.onchange = layer.onchange = head.onchange = update;
  take(from);
  chooseTop();
  [layer, head].forEach(take);
  draw();
  const chart = make("img", { src: `claims/marks/${image}`, alt: "The chart, with a box round each bar or point and each number" });
  const scale = make("span", { class: "scale" });
  scale.style.backgroundImage = `url(data:image/png;base64,${index.heatKey})`;
  return make("div", { class: "marks" }, make("div", { class: "picture" }, chart, heat, boxes),
    make("div", { class: "key detail" }, make("span", { class: "box needed" }), "Needed", make("span", { class: "box" }), "Other",
      scale, "From no attention to this head's peak"),
    make("div", { class: "choices" }, make("label", {}, "From ", from), make("label", {}, "Layer ", layer), make("label", {}, "Head ", head), top),
    reading, make("div", { class: "choices detail" }, toggle(boxes, " Show the boxes"), toggle(heat, " Show the attention")),
    blockingNote(margins, run.floor),
    note("Where a head looks need not be what decides the answer, and one claim shows little. The report has the means " +
      "with their intervals."));
}
