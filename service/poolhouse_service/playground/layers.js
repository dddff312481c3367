// A layer that was pasted or found in a model, as changes to the form's state.

import { byLetter, range, spatial } from "./axes.js";
import { PARAMETERS, offers } from "./form.js";
import { MOST_CELLS } from "./pastes.js";
import { isQuantization, paramsOf, requestOf, textOf, typeOf } from "./request.js";
import { Refusal, post, toJson } from "./service.js";

const SMALL_SIDE = 8;
const MOST_SAMPLES = 1000;

function runtimeOf({ dialect, variant }) {
  return offers("dialect", `${dialect}/${variant}`) ? `${dialect}/${variant}` : dialect;
}

// One image of one channel. A side loses whole strides, so that its borders stay as they are; adaptive windows need all of it.
function sampleShape({ data_format: letters, output_size, ksize, strides, dilations }, shape) {
  const named = (list) => byLetter(list?.length === letters.length ? letters : spatial(letters), list ?? []);
  const [windows, steps, gaps] = [ksize, strides, dilations].map(named);
  const longest = Math.floor(MOST_CELLS ** (1 / spatial(letters).length));
  return [...letters].map((letter, axis) => {
    const [span, step] = [((windows[letter] ?? 1) - 1) * (gaps[letter] ?? 1) + 1, steps[letter] ?? 1];
    if ("NC".includes(letter)) return span;
    if (output_size) return Math.min(shape[axis] ?? Math.max(SMALL_SIDE, ...output_size), longest);
    const least = Math.max(span + step, SMALL_SIDE - step);
    return !shape[axis] ? least + 1 : shape[axis] <= least ? shape[axis] : least + ((shape[axis] - least) % step);
  });
}

// A seeded sample. Of many, it is the first that `rival` pools differently, if any is.
async function sampleOf(shape, state, rival, signal) {
  const [dtype, cells] = [typeOf(state), shape.reduce((count, size) => count * size)];
  if (cells > MOST_CELLS) return [];
  const count = rival && state.data_format.startsWith("N") ? Math.min(Math.floor(MOST_CELLS / cells), MOST_SAMPLES) : 1;
  let seed = 1;
  const byte = () => (seed = (seed * 48271) % 2147483647) % 256;
  const value = () => (byte() - (dtype.startsWith("u") ? 0 : 128)) / (dtype.includes("float") ? 4 : 1);
  const data = range(0, count * cells).map(value);
  if (count === 1) return data;
  const body = { ...paramsOf(state), input: { shape: shape.with(0, count), dtype, data }, dialects: [rival] };
  const [first] = (await post("compare", body, signal)).dialects[rival].first_difference ?? [0];
  return data.slice(first * cells, (first + 1) * cells);
}

// One plane is written as rows, and several in brackets.
function gridText(data, shape, letters) {
  const parts = (list, size) => range(0, list.length / size).map((at) => list.slice(at * size, (at + 1) * size));
  const { H = 1, W } = byLetter(letters, shape);
  if (data.length > H * W) return toJson(shape.reduceRight(parts, data)[0]).replaceAll("]],", "]],\n");
  const rows = parts(data, W).map((row) => row.join(" "));
  return rows.join("\n");
}

// The grid stays if the layer takes it, and states no other shape.
async function suitsGrid(state, now, signal) {
  if (spatial(state.data_format).length !== spatial(now.data_format).length) return false;
  try {
    const request = await requestOf(state);
    if (state.shape && state.shape !== textOf(request.input.shape)) return false;
    return Boolean(await post("shape", request, signal));
  } catch (error) {
    if (error instanceof Refusal) return false;
    throw error;
  }
}

// A layer that does not state its input keeps the form's type and scales. `rival` is a runtime that changes its answer.
export async function changesFor({ params, input }, now, signal, rival) {
  const names = PARAMETERS.filter((name) => input || name in params || !isQuantization(name));
  const changes = Object.fromEntries(names.map((name) => [name, textOf(params[name])]));
  Object.assign(changes, { dialect: runtimeOf(params), shape: textOf(input?.shape), cell: "", expected: "" });
  if (input) Object.assign(changes, { dtype: input.dtype, picture: "" });

  const state = { ...now, ...changes };
  const shape = input?.shape ?? Array((params.data_format ?? "NHWC").length).fill(null);
  const resolved = (await post("shape", { ...paramsOf(state), input: { shape, dtype: typeOf(state) } }, signal)).params;
  changes.data_format = state.data_format = resolved.data_format;
  if (await suitsGrid(state, now, signal)) return changes;
  const sizes = sampleShape(resolved, shape);
  const grid = gridText(await sampleOf(sizes, state, rival, signal), sizes, state.data_format);
  return { ...changes, grid, dtype: typeOf(state), picture: "" };
}
