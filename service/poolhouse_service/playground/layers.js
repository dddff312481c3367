// A layer that was pasted or found in a model, as changes to the form's state.

import { byLetter, range, spatial } from "./axes.js";
import { PARAMETERS, offers } from "./form.js";
import { MOST_CELLS } from "./pastes.js";
import { paramsOf, requestOf, textOf, typeOf } from "./request.js";
import { Refusal, post, toJson } from "./service.js";

const OF_THE_INPUT = /^(input|output)_(scale|zero_point|range)$/;
const SMALL_SIDE = 8;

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

function sampleText(shape, letters, dtype) {
  if (shape.reduce((cells, size) => cells * size) > MOST_CELLS) return "";
  let seed = 1;
  const byte = () => (seed = (seed * 48271) % 2147483647) % 256;
  const value = () => (byte() - (dtype.startsWith("u") ? 0 : 128)) / (dtype.includes("float") ? 4 : 1);
  const nested = ([size, ...rest]) => (size ? range(0, size).map(() => nested(rest)) : value());
  const { H = 1, W, ...others } = byLetter(letters, shape);
  if (Object.values(others).some((size) => size > 1)) return toJson(nested(shape)).replaceAll("]],", "]],\n");
  return nested([H, W])
    .map((row) => row.join(" "))
    .join("\n");
}

async function suitsGrid(state, now, signal) {
  if (spatial(state.data_format).length !== spatial(now.data_format).length) return false;
  try {
    return Boolean(await post("shape", await requestOf(state), signal));
  } catch (error) {
    if (error instanceof Refusal) return false;
    throw error;
  }
}

// A layer that does not state its input keeps the form's type and scales, and its grid if that will do.
export async function changesFor({ params, input }, now, signal) {
  const names = PARAMETERS.filter((name) => input || name in params || !OF_THE_INPUT.test(name));
  const changes = Object.fromEntries(names.map((name) => [name, textOf(params[name])]));
  Object.assign(changes, { dialect: runtimeOf(params), shape: textOf(input?.shape), cell: "", expected: "" });
  if (input) Object.assign(changes, { dtype: input.dtype, picture: "" });

  const state = { ...now, ...changes };
  const shape = input?.shape ?? Array((params.data_format ?? "NHWC").length).fill(null);
  const resolved = (await post("shape", { ...paramsOf(state), input: { shape, dtype: typeOf(state) } }, signal)).params;
  changes.data_format = resolved.data_format;
  if (!input && (await suitsGrid({ ...now, ...changes }, now, signal))) return changes;
  const grid = sampleText(sampleShape(resolved, shape), resolved.data_format, typeOf(state));
  return { ...changes, grid, dtype: typeOf(state), picture: "" };
}
