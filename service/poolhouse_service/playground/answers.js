// Each runtime's answer, and the arithmetic of the chosen cell.

import { areReal, comparisonOf } from "./comparison.js";
import { $, element } from "./dom.js";
import { fill, keepInAddress, stateOf } from "./form.js";
import { Panel } from "./panel.js";
import { cardView, stepsView, summaryView } from "./reports.js";
import { howRead, inputOf, paramsOf, runtimesOf } from "./request.js";
import { post } from "./service.js";
import { settledState } from "./stated.js";
import { outputView, windowView } from "./tensors.js";

let current = null;
let explained = "";
let reveals = false;

// `shade` turns a stored output into a brightness, on the input's own range. `weigh` does so for a gap to the reference.
function shadingOf(input, params, reference, isColour) {
  const finite = input.data.map(Number).filter(Number.isFinite);
  const black = input.dtype === "int8" ? -128 : 0;
  const [low, high] = isColour
    ? [black, black + 255]
    : [Math.min, Math.max].map((pick) => finite.reduce((a, b) => pick(a, b), finite[0]));
  const { input_scale = 1, input_zero_point = 0, output_scale = 1, output_zero_point = 0 } = params;
  const stored = (value) =>
    ((Number(value) - Number(output_zero_point)) * output_scale) / input_scale + Number(input_zero_point);
  const perStep = 255 / (high - low || 1);
  return {
    shade: (value) => (stored(value) - low) * perStep,
    weigh: (gap) => ((Number(gap) * (areReal(params, reference) ? 1 : output_scale)) / input_scale) * perStep,
  };
}

async function compare(signal) {
  $("read").textContent = "";
  const state = await settledState();
  const input = await inputOf(state);
  if (!signal.aborted) $("read").textContent = howRead(input, state);
  const comparison = await comparisonOf({ input, ...paramsOf(state) }, runtimesOf(state), state, signal);
  const [views, isColour] = [{}, Boolean(state.picture)];
  for (const [name, { params, data, gaps, indices }] of Object.entries(comparison.outputs)) {
    const output = { ...comparison.dialects[name], name, data, gaps, indices, isColour, letters: params.output_format };
    const shading = shadingOf(input, params, comparison.outputs[comparison.reference].params, isColour);
    if (data.length) views[name] = outputView({ ...output, ...shading }, (...cell) => choose(name, ...cell));
  }
  if (!signal.aborted) current = { input, comparison, views };
  const cards = Object.keys(comparison.dialects).map((name) => cardView(comparison, name, views[name]?.node));
  return [summaryView(comparison), element("div", { className: "cards" }, ...cards)];
}

const why = new Panel($("why"), async (signal, name, index) => {
  const { input, comparison, views } = current;
  if (!views[name]) return;
  const { params } = comparison.outputs[name];
  const explanation = await post("explain", { input, ...params, index }, signal);
  return [windowView(input, params.data_format, explanation), stepsView(explanation)];
});

// A cell that is chosen firmly is kept in the form, and nothing that is only suggested replaces it.
export function choose(name, index, isFirm) {
  const cell = `${name}:${index}`;
  if (!current) return;
  if (isFirm) {
    fill({ cell });
    keepInAddress(false);
  }
  $("unpin").hidden = !stateOf().cell;
  if (cell === explained || (stateOf().cell || cell) !== cell) return;
  explained = cell;
  for (const [other, view] of Object.entries(current.views)) view.mark(other === name ? index : null);
  why.run(name, index);
}

// The next answers scroll to their chosen cell.
export const revealChosen = () => (reveals = true);

function chooseAgain() {
  const { comparison, views } = current;
  const [name, text = ""] = stateOf().cell.split(":");
  const index = text.split(",").map(Number);
  const shape = Object.hasOwn(views, name) ? comparison.dialects[name].shape : [];
  const fits =
    shape.length === index.length && index.every((at, axis) => Number.isInteger(at) && at >= 0 && at < shape[axis]);
  $("marking").hidden = !$("answers").querySelector(".marks");
  explained = "";
  if (fits) return choose(name, index, false);
  fill({ cell: "" });
  const firstCell = comparison.dialects[comparison.reference].shape.map(() => 0);
  choose(comparison.reference, firstCell, false);
}

function onShown() {
  chooseAgain();
  const chosen = $("answers").querySelector(".chosen, .ring:not([hidden])");
  if (reveals) chosen?.scrollIntoView({ block: "nearest", inline: "nearest" });
  reveals = false;
}

export const answers = new Panel($("comparing"), compare, { scope: $("layer"), onShown });

$("unpin").addEventListener("click", () => {
  fill({ cell: "" });
  keepInAddress(false);
  $("unpin").hidden = true;
  $("why").focus({ preventScroll: true });
});
