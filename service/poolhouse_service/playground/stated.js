// The type, the scales and the layout that go with a paste. What one paste states never carries over to the next.

import { byLetter, spatial } from "./axes.js";
import { PARAMETERS, fill, keepInAddress, offers, stateOf } from "./form.js";
import { hasFractions, statedFormat, statedType } from "./pastes.js";
import { isQuantization, textOf, valueOf } from "./request.js";

const PER_AXIS = ["ksize", "strides", "dilations", "explicit_paddings", "shape"];

// What holds where a paste states nothing. `by` is "page" for the opening example, and else "user" or "layer".
let numbers;
let layout;
// A grid's layout depends on its shape, which the service reads, so the form takes it a moment after the grid.
let isLayoutDue = false;
// The grid that came with `layout` in the address. If it states that layout, then the next grid does not inherit it.
let addressGrid = "";

const scaleNames = () => PARAMETERS.filter(isQuantization);
const unscaled = () => Object.fromEntries(scaleNames().map((name) => [name, ""]));
const isNumbers = (name) => name === "dtype" || isQuantization(name);
const typeIn = (grid) => [statedType(grid)].find((dtype) => offers("dtype", dtype));

function setLayout(letters) {
  layout = letters;
  isLayoutDue = false;
  addressGrid = "";
}

// Takes note of the fields `names` of this state, as the page, the user or a layer has set them.
export function remember(state, names, by) {
  if (names.some(isNumbers))
    numbers = { by, fields: Object.fromEntries(["dtype", ...scaleNames()].map((name) => [name, state[name]])) };
  if (names.includes("data_format")) setLayout(state.data_format);
}

// As `remember`, for a state from the address, which has the fields `names`.
export function rememberAddress(state, names) {
  remember(state, ["dtype", "data_format"], names.some(isNumbers) ? "user" : "page");
  addressGrid = state.grid;
}

// A list with an entry for every axis follows its axes.
export function inLayout(state, letters) {
  const changes = { data_format: letters };
  const isReordering = String([...letters].sort()) === String([...state.data_format].sort());
  for (const name of isReordering && letters !== state.data_format ? PER_AXIS : []) {
    const list = valueOf(state[name]);
    if (Array.isArray(list) && list.length === letters.length)
      changes[name] = textOf([...letters].map((letter) => byLetter(state.data_format, list)[letter]));
  }
  return changes;
}

// Scales belong to their type. Those of the opening example do not go with a printout, which has its own type.
export function followNewGrid(state) {
  const [{ by, fields }, stated] = [numbers, typeIn(state.grid)];
  const dtype = stated ?? (hasFractions(state.grid) && !fields.dtype.includes("float") ? "float32" : fields.dtype);
  const keepsScales = dtype === fields.dtype && !(stated && by === "page");
  fill({ ...(keepsScales ? fields : unscaled()), dtype });
  isLayoutDue = true;
}

// Gives the form's state once it has the layout of a new grid. A grid that is edited meanwhile is read again.
export async function settledState() {
  while (isLayoutDue) {
    const [{ grid }, space] = [stateOf(), spatial(layout).join("")];
    const [stated, ofAddress] = await Promise.all([grid, addressGrid].map((one) => statedFormat(one, space.length)));
    if (!isLayoutDue || grid !== stateOf().grid) continue;
    setLayout(ofAddress === layout ? `N${space}C` : layout);
    fill(inLayout(stateOf(), stated ?? layout));
    keepInAddress(false);
  }
  return stateOf();
}

const areUsers = (now) => numbers.by === "user" && numbers.fields.dtype === now.dtype;
const hasScales = (params) => Boolean(params.input_scale || params.input_range);

// As `remember`, for the `changes` that a layer makes to the state `now`.
export function rememberLayer({ params, input }, now, changes) {
  setLayout(changes.data_format);
  if (input || hasScales(params)) remember({ ...now, ...changes }, ["dtype"], "layer");
  else if (!areUsers(now)) remember({ ...unscaled(), dtype: "float32" }, ["dtype"], "layer");
}

// For a layer that states no input: what the user has set, or else the grid's own type, or else float32.
export function numbersForLayer(params, now) {
  const [isUsers, stated] = [areUsers(now), typeIn(now.grid)];
  if (!hasScales(params)) return isUsers ? { ...numbers.fields } : { ...unscaled(), dtype: stated ?? "float32" };
  const dtype = [isUsers && now.dtype, stated, now.dtype].find((one) => one && !one.includes("float"));
  return { ...unscaled(), dtype: dtype ?? "int8" };
}
