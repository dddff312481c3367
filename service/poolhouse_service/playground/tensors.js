// A tensor as a table or a picture, whose cells can be chosen.

import { offsetOf, range, sheetOf, within } from "./axes.js";
import { element, soft } from "./dom.js";

const ARROWS = {
  ArrowUp: [-1, 0],
  ArrowDown: [1, 0],
  ArrowLeft: [0, -1],
  ArrowRight: [0, 1],
  Enter: [0, 0],
  " ": [0, 0],
};
const LARGEST_TABLE = 1024;
const LONGEST_NUMBER = 9;
const LONGEST_WINDOW_SIDE = 32;
const MAGENTA = [255, 0, 255, 255];

// The fewest digits that name this value of its type.
export function exact(value, dtype) {
  if (typeof value !== "number" || dtype !== "float32") return Object.is(value, -0) ? "-0" : String(value);
  const tries = range(1, 10).map((digits) => Number(value.toPrecision(digits)));
  return exact(Number.isSafeInteger(value) ? value : (tries.find((one) => Math.fround(one) === value) ?? value));
}

// A number that is cut short says so.
export function brief(value, dtype) {
  const text = exact(value, dtype);
  const rounded = text.length > LONGEST_NUMBER && /[.e]/.test(text) ? Number(value.toPrecision(6)) : Number(text);
  return Object.is(rounded, Number(text)) ? text : `≈${rounded}`;
}

function table(label, sheet, cell) {
  const row = (y) =>
    element("tr", { className: sheet.startsPlane(y) ? "plane" : "" }, ...range(0, sheet.width).map((x) => cell(y, x)));
  const rows = range(0, sheet.height).map(row);
  return element("div", { className: "scrolls" }, element("table", { ariaLabel: label }, ...rows));
}

// Calls `choose(y, x, isFirm)`. Pointing and tabbing only suggest a cell; a click, a tap or a key settles on it.
function listen(target, sheet, placeOf, current, choose) {
  const suggestOrChoose = (event) => {
    const place = event.type === "focusin" ? current() : placeOf(event);
    if (place && (event.type !== "pointermove" || event.pointerType === "mouse"))
      choose(...place, event.type === "click");
  };
  for (const type of ["click", "pointermove", "focusin"]) target.addEventListener(type, suggestOrChoose);
  target.addEventListener("keydown", (event) => {
    if (!Object.hasOwn(ARROWS, event.key) || event.altKey || event.metaKey) return;
    event.preventDefault();
    const moved = (step, axis) => within(current()[axis] + step, 0, [sheet.height, sheet.width][axis] - 1);
    choose(...ARROWS[event.key].map(moved), true);
  });
}

function numbersView({ name, shape, dtype, data, gaps, indices }, sheet, choose) {
  const node = table(`${name} output`, sheet, (y, x) => {
    const at = offsetOf(shape, sheet.index(y, x));
    const source = indices ? ` at ${indices[at]}` : "";
    const title = exact(data[at], dtype) + source;
    const marking = gaps?.[at] == null ? {} : { className: "differs", ariaLabel: `${title}, differs` };
    return element("td", { tabIndex: -1, title, ...marking }, brief(data[at], dtype), source);
  });
  const grid = Object.assign(node.firstChild, { role: "grid" });
  const placeOf = ({ target }) => target.matches("td") && [target.parentNode.rowIndex, target.cellIndex];
  let stop = Object.assign(grid.rows[0].cells[0], { tabIndex: 0 });
  const current = () => placeOf({ target: grid.querySelector(":focus") ?? stop });
  listen(grid, sheet, placeOf, current, (y, x, isFirm) => {
    if (isFirm) grid.rows[y].cells[x].focus();
    choose(sheet.index(y, x), isFirm);
  });
  const mark = (index) => {
    grid.querySelector(".chosen")?.classList.remove("chosen");
    if (!index) return;
    const [y, x] = sheet.place(index);
    stop.tabIndex = -1;
    stop = Object.assign(grid.rows[y].cells[x], { tabIndex: 0 });
    stop.classList.add("chosen");
  };
  return { node, mark };
}

// In colour, a pixel stands for its channels, and the one that differs most is chosen.
function pictureView({ name, shape, letters, data, gaps, shade, weigh, isColour }, sheet, choose) {
  const axis = letters.indexOf("C");
  const { height, width } = sheet;
  const channels = (y, x) =>
    isColour ? range(0, shape[axis]).map((c) => sheet.index(y, x).with(axis, c)) : [sheet.index(y, x)];
  // One scale serves every card. It is logarithmic, from the faintest mark to a gap as large as the input's range.
  const strength = (index) => {
    const gap = gaps?.[offsetOf(shape, index)];
    return gap == null ? 0 : 0.15 + 0.75 * (weigh(gap) < 255 ? Math.log2(1 + weigh(gap)) / 8 : 1);
  };
  const worst = (y, x) => channels(y, x).reduce((best, index) => (strength(index) > strength(best) ? index : best));
  const canvas = (colourOf, properties) => {
    const pixels = new ImageData(width, height);
    for (let at = 0; at < width * height; at++) pixels.data.set(colourOf(Math.floor(at / width), at % width), at * 4);
    const made = element("canvas", { width, height, ...properties });
    made.getContext("2d").putImageData(pixels, 0, 0);
    return made;
  };
  const colour = (y, x) => {
    const shades = channels(y, x).map((index) => shade(data[offsetOf(shape, index)]));
    const [red, green = red, blue = red, alpha = 255] = shades;
    return [red, green, blue, alpha];
  };
  const ariaLabel = `${name} output; the arrow keys choose a pixel`;
  const picture = canvas(colour, { tabIndex: 0, role: "img", ariaLabel });
  const marks = gaps && canvas((y, x) => MAGENTA.with(3, 255 * strength(worst(y, x))), { className: "marks" });
  const ring = element("span", { className: "ring", hidden: true });
  let chosen = [0, 0];
  const under = (offset, size, cells) => within(Math.floor((offset / size) * cells), 0, cells - 1);
  const placeOf = (event) => [
    under(event.offsetY, picture.clientHeight, height),
    under(event.offsetX, picture.clientWidth, width),
  ];
  const current = () => chosen;
  listen(picture, sheet, placeOf, current, (y, x, isFirm) => choose(worst(y, x), isFirm));
  const mark = (index) => {
    ring.hidden = !index;
    if (!index) return;
    chosen = sheet.place(index);
    ring.style.top = `${(100 * (chosen[0] + 0.5)) / height}%`;
    ring.style.left = `${(100 * (chosen[1] + 0.5)) / width}%`;
  };
  return { node: element("div", { className: "picture" }, picture, marks, ring), mark };
}

// Gives its `node`, and `mark(index)`, which shows the chosen cell. `gaps` is null in a cell that does not differ.
export function outputView(output, choose) {
  const { shape, letters, data, isColour } = output;
  const places = shape.map((size, axis) => range(0, isColour && letters[axis] === "C" ? 1 : size));
  const view = isColour || data.length > LARGEST_TABLE ? pictureView : numbersView;
  return view(output, sheetOf(letters, places), choose);
}

// The input around one window: all of a small plane, and only the window's neighbours in a large one.
// A tap outside the input has a value if the runtime reads the nearest cell for it.
export function windowView({ shape, dtype, data }, letters, { cells }) {
  const inWindow = new Map(cells.map((cell) => [String(cell.position), cell]));
  const places = [...letters].map((letter, axis) => {
    const used = cells.map(({ position }) => position[axis]);
    const [first, last, size] = [Math.min(...used), Math.max(...used), shape[axis]];
    const margin = !"HW".includes(letter) ? 0 : size <= (letter === "W" ? 12 : 6) ? size : 1;
    const start = Math.min(first, Math.max(first - margin, 0));
    return range(start, Math.min(Math.max(last + 1, Math.min(last + 1 + margin, size)), start + LONGEST_WINDOW_SIDE));
  });
  const sheet = sheetOf(letters, places);
  const nearest = ({ position }) => String(position.map((at, axis) => within(at, 0, shape[axis] - 1)));
  const borrowed = new Set(cells.filter(({ kind, value }) => kind !== "input" && value !== null).map(nearest));
  const view = table("The input, with the window marked", sheet, (y, x) => {
    const index = sheet.index(y, x);
    const { kind, value } = inWindow.get(String(index)) ?? {};
    const isInside = index.every((at, axis) => at >= 0 && at < shape[axis]);
    const number = value ?? (isInside ? data[offsetOf(shape, index)] : null);
    const text = number === null ? { padding: "pad", overhang: "past" }[kind] : brief(number, dtype);
    const className = kind ?? (borrowed.has(String(index)) ? "borrowed" : isInside ? "" : "outside");
    return element("td", { className }, text);
  });
  const caption = "A hatched tap lies outside the input, and reads the nearest cell.";
  return element("div", { id: "window" }, view, borrowed.size && soft(caption));
}
