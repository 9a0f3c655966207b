// One cell against another.

// A cell by as much of its name as tells it from the others.
function cellName(cell) {
  const differs = (field) => index.cells.some((other) => other[field] !== cell[field]);
  return [(differs("model") || !differs("format")) && cell.model, differs("format") && cell.label].filter(Boolean).join(", ");
}

// A filter, if there are two cells, for the claims that the view's cell and another answered, one rightly and one not.
function contrastFilters() {
  if (index.cells.length < 2) return [];
  const contrasts = new Map(index.cells.flatMap((other) => [["right", "wrong"], ["wrong", "right"]].map(([here, there]) =>
    [`${there}:${other.model}:${other.format}`, { other, here, there }])));
  const options = [...contrasts].map(([value, { other, here, there }]) =>
    [value, `${here === "right" ? "Right" : "Wrong"} here, ${there} in ${cellName(other)}`]);
  const sideOf = (result) => result && (result.model === "right" ? "right" : "wrong");
  const keeps = (result, value, view) => {
    const { other, here, there } = contrasts.get(value);
    return sideOf(result) === here && sideOf(resultOf(result.place, other, view)) === there;
  };
  return [{ ...filter("other", "Compared", options, keeps), fits: (value, view) => contrasts.get(value)?.other !== cellOf(view) }];
}
