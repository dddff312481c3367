// One layer in several runtimes. `/compare` gives them all the same parameters, so one that needs others is asked again.

import { indexAt, sidesOf } from "./axes.js";
import { runtimeParams } from "./request.js";
import { Refusal, post, toJson } from "./service.js";

const SLIDING = ["ksize", "strides", "dilations", "padding", "explicit_paddings", "ceil_mode"];
const AS_GLOBAL = {
  changes: { ...Object.fromEntries(SLIDING.map((name) => [name, undefined])), output_size: 1 },
  note: "It has no windows, so it is given output_size 1, which averages the same cells.",
  cause: { cause: "rounding", detail: "The reference rounds a window in another way than a global average." },
};
const OWN_DIVISOR = {
  changes: { count_include_pad: undefined },
  note: "It counts padding by its own rule, and not as count_include_pad says.",
  cause: { cause: "divisor", detail: "One counts padded cells in the divisor and the other does not." },
};
const withActivation = (activation) => ({
  changes: { activation, output_min: undefined, output_max: undefined },
  note: `It is given the activation ${activation}, and not the reference's output_min and output_max.`,
  cause: { cause: "rounding", detail: "They round the activation's bounds to different steps." },
});

export const isRefusalOfLayer = (error) => error instanceof Refusal && error.parameter !== "Authorization";
const isFloat = ({ output_dtype }) => output_dtype.includes("float");
const frameworkOf = (name) => runtimeParams(name).dialect;

// Gives what `ask(name)` does for the first runtime that takes the layer. That one stands in for a reference that refuses.
export async function fromFirstTaker(names, ask) {
  let refusal;
  for (const name of names) {
    try {
      return await ask(name);
    } catch (error) {
      if (!isRefusalOfLayer(error)) throw error;
      refusal ??= error;
    }
  }
  throw refusal;
}

// Whether the service measures between these two in real units. If not, it is in stored steps.
export const areReal = (ours, theirs) => isFloat(ours) || isFloat(theirs);

function gapAt(at, ours, theirs) {
  const numberOf = ({ params, data }) =>
    areReal(ours.params, theirs.params) && !isFloat(params)
      ? (Number(data[at]) - Number(params.output_zero_point ?? 0)) * (params.output_scale ?? 1)
      : Number(data[at]);
  const [one, other] = [ours, theirs].map(numberOf);
  return Object.is(Math.fround(one), Math.fround(other)) || one === other ? null : Math.abs(one - other);
}

// Takes one runtime's answer from `second`. Where the reference has moved too, the cell is measured against the first.
function adopt(comparison, second, name, { note, cause }) {
  const [reference, moved] = [comparison, second].map(({ outputs }) => outputs[comparison.reference]);
  const [result, output] = [second.dialects[name], second.outputs[name]];
  comparison.dialects[name] = result;
  comparison.isAdopted = true;
  if (!output) return delete comparison.outputs[name];
  const hasMoved = (at) => !Object.is(reference.data[at], moved.data[at]);
  const gaps = output.gaps.map((gap, at) => (hasMoved(at) ? gapAt(at, output, reference) : gap));
  const marked = gaps.filter((gap) => gap !== null);
  const isNew = gaps.some((gap, at) => gap !== null && hasMoved(at));
  const others = result.causes.filter((one) => !isNew || one.cause !== cause.cause);
  const largest = marked.reduce((most, gap) => Math.max(most, Number(gap)), 0);
  Object.assign(result, {
    differences: marked.length,
    max_difference: Number.isNaN(largest) ? "NaN" : largest,
    causes: marked.length ? [...(isNew ? [cause] : []), ...others] : [],
  });
  comparison.outputs[name] = { ...output, gaps, notes: [...output.notes, note] };
}

function regrouped({ reference, dialects, outputs }) {
  const likeness = (name) =>
    toJson([dialects[name].dtype, outputs[dialects[name].differences === 0 ? reference : name].data]);
  const names = Object.keys(dialects).filter((name) => outputs[name]);
  return [...Map.groupBy(names, likeness).values()];
}

function averagesAll({ op, data_format: letters, ksize, dilations, explicit_paddings: pads }, shape) {
  const isDense = dilations?.every((gap) => gap === 1) && pads.flat().every((pad) => pad === 0);
  return op === "avg" && isDense && String(ksize) === String(sidesOf(letters, shape));
}

// With an `output_scale` alone, frameworks choose different zero points. All are given the reference's.
async function withOneZeroPoint(comparison, body, ask) {
  const zeroOf = (name) => comparison.outputs[name].params.output_zero_point;
  const zero = zeroOf(comparison.reference);
  const others = Object.keys(comparison.outputs).filter((name) => zeroOf(name) !== zero);
  if (body.output_scale === undefined || !others.length) return [comparison, {}];
  const changes = { output_zero_point: zero };
  const second = await ask(comparison.reference, changes);
  for (const name of others)
    second.outputs[name]?.notes.push(
      `It is given ${comparison.reference}'s default output_zero_point, ${zero}; its own is ${zeroOf(name)}.`,
    );
  return [second, changes];
}

// Each output gains its `indices`, and a cell whose index alone differs gets a gap of 0.
async function addIndices({ reference, outputs }, input, signal) {
  for (const output of Object.values(outputs))
    output.indices = (await post("pool", { input, ...output.params }, signal)).indices.data;
  for (const { gaps, indices } of Object.values(outputs))
    for (const at of gaps?.keys() ?? []) if (indices[at] !== outputs[reference].indices[at]) gaps[at] ??= 0;
}

// The answer of `/compare`, with its outputs. As in an audit, other frameworks may ignore `count_include_pad`, and
// get the activation that the reference's clamp stands for.
export async function comparisonOf(body, dialects, { own_divisors: ownDivisors, own_activation: activation }, signal) {
  const ask = (name, changes, names = dialects) =>
    post("compare", { ...body, ...changes, ...runtimeParams(name), dialects: names, outputs: true }, signal);
  const [comparison, shared] = await withOneZeroPoint(await fromFirstTaker(dialects, ask), body, ask);
  const { reference } = comparison;
  const { params } = comparison.outputs[reference];
  const askAgain = async (names, variation) => {
    if (!names.length) return;
    const second = await ask(reference, { ...shared, ...variation.changes }, [reference, ...names]).catch((error) =>
      isRefusalOfLayer(error) ? comparison : Promise.reject(error),
    );
    const dataOf = ({ outputs }, name) => toJson(outputs[name]?.data);
    for (const name of names)
      if (dataOf(second, name) !== dataOf(comparison, name)) adopt(comparison, second, name, variation);
  };
  const foreign = dialects.filter((name) => frameworkOf(name) !== frameworkOf(reference));
  if (ownDivisors && "count_include_pad" in body) await askAgain(foreign, OWN_DIVISOR);
  if (activation) await askAgain(foreign, withActivation(activation));
  const windowless = dialects.filter((name) => comparison.dialects[name].parameter === "variant");
  if (averagesAll(params, body.input.shape)) await askAgain(windowless, AS_GLOBAL);
  if (comparison.isAdopted) comparison.groups = regrouped(comparison);
  if (params.return_indices) await addIndices(comparison, body.input, signal);
  return comparison;
}

// The index of each marked cell of one runtime.
export const markedCells = ({ dialects, outputs }, name) =>
  (outputs[name]?.gaps ?? []).flatMap((gap, at) => (gap === null ? [] : [indexAt(dialects[name].shape, at)]));
