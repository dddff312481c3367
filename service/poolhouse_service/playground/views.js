// Tensors and explanations as elements. All text goes in as text, never as markup.

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const brief = (value) =>
  typeof value === "number" && !Number.isInteger(value) ? String(Number(value.toPrecision(4))) : String(value);
const range = (from, to) => Array.from({ length: to - from }, (_, at) => from + at);
const ARROWS = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] };
const LARGEST_TABLE = 1024;

function table(label, rows, columns, cell) {
  const made = element(
    "table",
    { ariaLabel: label },
    ...rows.map((y) => element("tr", {}, ...columns.map((x) => cell(y, x)))),
  );
  return element("div", { className: columns.length > 4 ? "scrolls many" : "scrolls" }, made);
}

// Calls `move` with the cell that an arrow key leads to from `at()`.
function onArrows(target, height, width, at, move) {
  target.addEventListener("keydown", (event) => {
    if (!ARROWS[event.key]) return;
    event.preventDefault();
    move(...ARROWS[event.key].map((step, axis) => Math.min(Math.max(at()[axis] + step, 0), [height, width][axis] - 1)));
  });
}

function numbersView(name, output, differs, point) {
  const [, height, width] = output.shape;
  const cells = [];
  let focused = [0, 0];
  const view = table(`${name} output`, range(0, height), range(0, width), (y, x) => {
    const at = y * width + x;
    const cell = element(
      "td",
      { tabIndex: at ? -1 : 0, className: differs(at) ? "differs" : "" },
      brief(output.data[at]),
    );
    if (differs(at)) cell.ariaLabel = `${cell.textContent}, differs`;
    const choose = () => point([0, y, x, 0], cell);
    cell.addEventListener("pointerenter", choose);
    cell.addEventListener("focus", () => {
      cells[focused[0] * width + focused[1]].tabIndex = -1;
      [focused, cell.tabIndex] = [[y, x], 0];
      choose();
    });
    return (cells[at] = cell);
  });
  view.firstChild.role = "grid";
  onArrows(
    view,
    height,
    width,
    () => focused,
    (y, x) => cells[y * width + x].focus(),
  );
  return view;
}

function pictureView(name, output, differs, point, shade) {
  const [, height, width, channels] = output.shape;
  const canvas = element("canvas", {
    width,
    height,
    tabIndex: 0,
    role: "img",
    ariaLabel: `${name} output; the arrow keys choose a pixel`,
  });
  const pixels = new ImageData(width, height);
  const differing = (pixel) => range(0, channels).find((channel) => differs(pixel * channels + channel));
  for (let pixel = 0; pixel < width * height; pixel++) {
    const colour = range(0, 3).map((channel) => shade(output.data[pixel * channels + (channel % channels)]));
    pixels.data.set([...(differing(pixel) === undefined ? colour : [255, 0, 255]), 255], pixel * 4);
  }
  canvas.getContext("2d").putImageData(pixels, 0, 0);
  let chosen = [0, 0];
  const choose = (y, x) => point([0, ...(chosen = [y, x]), differing(y * width + x) ?? 0], canvas);
  const under = (offset, size, cells) => Math.min(cells - 1, Math.max(0, Math.floor((offset / size) * cells)));
  canvas.addEventListener("pointermove", (event) =>
    choose(under(event.offsetY, canvas.clientHeight, height), under(event.offsetX, canvas.clientWidth, width)),
  );
  canvas.addEventListener("focus", () => choose(...chosen));
  onArrows(canvas, height, width, () => chosen, choose);
  return canvas;
}

export function answerView(name, report, output, differs, point, shade) {
  const card = element("article", { id: `answer-${name}` }, element("h3", {}, name));
  if (report.refused) {
    card.append(element("p", {}, `Refuses: ${report.refused}`));
    return card;
  }
  const isPicture = output.shape[3] > 1 || output.data.length > LARGEST_TABLE;
  const verdict = report.differences
    ? `${report.differences} of ${output.data.length} differ${isPicture ? " (magenta)" : ""}`
    : "no difference";
  card.append(
    (isPicture ? pictureView : numbersView)(name, output, differs, point, shade),
    element("p", {}, `${output.dtype}; ${verdict}`),
    ...report.causes.map(({ cause, detail }) => element("p", { title: detail }, `cause: ${cause}`)),
  );
  return card;
}

// The input around one window: all of a small grid, and only the window's neighbours in a large one.
export function windowView(input, explanation) {
  const [, height, width, channels] = input.shape;
  const kinds = new Map(explanation.cells.map(({ position: [, y, x], kind }) => [`${y},${x}`, kind]));
  const [rows, columns] = [height, width].map((size, axis) => {
    const places = explanation.cells.map(({ position }) => position[axis + 1]);
    const [first, last] = [Math.min(...places), Math.max(...places)];
    const [from, to] = size <= 12 ? [0, size] : [Math.max(first - 1, 0), Math.min(last + 2, size)];
    const start = Math.min(first, from);
    return range(start, Math.min(Math.max(last + 1, to), start + 32));
  });
  return table("The input, with the window marked", rows, columns, (y, x) => {
    const kind = kinds.get(`${y},${x}`);
    const inside = y >= 0 && y < height && x >= 0 && x < width;
    const text = inside
      ? brief(input.data[(y * width + x) * channels + explanation.index[3]])
      : { padding: "pad", overhang: "past" }[kind];
    return element("td", { className: kind ?? (inside ? "" : "outside") }, text ?? "");
  });
}

export function stepsView({ dialect, index, counts, steps }) {
  const window = Object.entries(counts)
    .filter(([, count]) => count)
    .map(([kind, count]) => `${count} ${kind}`);
  const lines = steps.map(({ step, detail, value }) =>
    element("li", {}, `${step}: ${detail}`, ...(value === null ? [] : [" → ", element("b", {}, String(value))])),
  );
  return [
    element("h3", {}, `${dialect}, output [${index.join(", ")}]`),
    element("p", {}, `Cells: ${window.join(", ")}`),
    element("ol", {}, ...lines),
  ];
}
