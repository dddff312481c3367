// A layer that was pasted or found in a model, as changes to the form's state.

import { spatial } from "./axes.js";
import { PARAMETERS, offers } from "./form.js";
import { statedFormat, statedType } from "./pastes.js";
import { isQuantization, paramsOf, requestOf, textOf, typeOf } from "./request.js";
import { sampleOf } from "./samples.js";
import { Refusal, post } from "./service.js";
import { inLayout, numbersForLayer } from "./stated.js";

export function runtimeOf({ dialect, variant }) {
  return offers("dialect", `${dialect}/${variant}`) ? `${dialect}/${variant}` : dialect;
}

// The grid stays if the layer takes it, and states no other shape or type.
async function suitsGrid(state, now, signal) {
  if (spatial(state.data_format).length !== spatial(now.data_format).length) return false;
  const isRetyped = !state.picture && state.dtype !== now.dtype;
  if (isRetyped && (statedType(state.grid) ?? state.dtype) !== state.dtype) return false;
  try {
    const request = await requestOf(state);
    if (state.shape && state.shape !== textOf(request.input.shape)) return false;
    return Boolean(await post("shape", request, signal));
  } catch (error) {
    if (error instanceof Refusal) return false;
    throw error;
  }
}

// Gives the `changes`, and if they have a sample, its `marks`. `rivals` are the runtimes that the sample should tell apart.
// A layer of a model is `inModel`. With `ownDivisors`, other frameworks count padding by their own rule.
export async function changesFor({ params, input, replaced, inModel, ownDivisors }, now, signal, rivals = []) {
  const changes = input ? { dtype: input.dtype, picture: "" } : numbersForLayer(params, now);
  for (const name of PARAMETERS)
    if (input || name in params || !isQuantization(name)) changes[name] = textOf(params[name]);
  Object.assign(changes, { dialect: runtimeOf(params), shape: textOf(input?.shape), cell: "" });
  changes.own_divisors = ownDivisors ? "on" : "";
  changes.own_activation = replaced?.activation ?? "";

  const stateWith = (more) => ({ ...now, ...changes, ...more });
  const shape = input?.shape ?? Array((params.data_format ?? "NHWC").length).fill(null);
  const described = { ...paramsOf(stateWith()), data_format: params.data_format };
  const resolved = (await post("shape", { ...described, input: { shape, dtype: typeOf(stateWith()) } }, signal)).params;
  changes.data_format = resolved.data_format;
  // An audit gives every runtime the layer's own output scale and zero point.
  if (inModel && resolved.output_scale && !params.output_range)
    for (const name of ["output_scale", "output_zero_point"]) changes[name] = textOf(resolved[name]);

  const stated = !now.picture && (await statedFormat(now.grid, spatial(resolved.data_format).length));
  const layout = inLayout(stateWith(), stated || resolved.data_format);
  const isSameRank = spatial(layout.data_format).length === spatial(resolved.data_format).length;
  if (!rivals.length && isSameRank && (await suitsGrid(stateWith(layout), now, signal)))
    return { changes, layout, marks: [] };
  const sample = await sampleOf(stateWith({ picture: "" }), resolved, shape, rivals, signal);
  if (!sample) return { changes, marks: [], isTooLarge: true };
  return { changes: { ...changes, ...sample.changes, picture: "" }, marks: sample.marks };
}
