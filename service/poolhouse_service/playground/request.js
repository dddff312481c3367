// The form's state as a request.

import { arranged, byLetter, spatial } from "./axes.js";
import { sizes } from "./dom.js";
import { PARAMETERS } from "./form.js";
import { DECIMAL, readPaste, statedType } from "./pastes.js";
import { pictureTensor } from "./pictures.js";
import { Refusal, fromJson, toJson } from "./service.js";

export const isQuantization = (name) => /_(scale|zero_point|range)$/.test(name);
export const typeOf = (state) => (state.picture ? "uint8" : state.dtype);
export const isUnused = (name, state) =>
  isQuantization(name) &&
  typeOf(state).includes("float") &&
  !(name.startsWith("output") && /int/.test(state.output_dtype));

// 3, 3x3, (3, 3), [3 3], 0:1,0:1 and None. What is none of these stays text, for the service to refuse by name.
export function valueOf(given) {
  const text = given.trim().replaceAll("\u2212", "-");
  if (DECIMAL.test(text) && !/^-?\d+$/.test(text)) return Number.isFinite(Number(text)) ? Number(text) : text;
  const json = text
    .replace(/\bnone\b|\?/gi, "null")
    .replace(/(\d+)\s*:\s*(\d+)/g, "[$1,$2]")
    .replaceAll("(", "[")
    .replace(/,?\s*[)\]]/g, "]")
    .replace(/(?<=[\dl\]])(\s*[x×]\s*|\s+)(?=[-\dn[])/gi, ",");
  try {
    const items = fromJson(`[${json}]`);
    return items.length > 1 || text.includes(":") ? items : items[0];
  } catch {
    return text;
  }
}

export const textOf = (value) => (value == null ? "" : typeof value === "string" ? value : toJson(value));

export const runtimesOf = (state) => [...new Set([state.dialect, ...state.runtimes.split(",").filter(Boolean)])];

export function runtimeParams(name) {
  const [dialect, variant] = name.split("/");
  return { dialect, variant };
}

export function paramsOf(state) {
  const given = PARAMETERS.filter((name) => state[name].trim() && !isUnused(name, state));
  return { ...Object.fromEntries(given.map((name) => [name, valueOf(state[name])])), ...runtimeParams(state.dialect) };
}

export async function inputOf(state) {
  const letters = state.data_format;
  if (state.picture) return pictureTensor(state.picture, letters);
  const pasted = readPaste(state.grid, state.dtype, "input");
  const shape = arranged(pasted.shape, letters);
  if (!shape) throw new Refusal("input", `Its shape, ${sizes(pasted.shape)}, does not suit data_format ${letters}.`);
  return { ...pasted, shape };
}

export const requestOf = async (state) => ({ input: await inputOf(state), ...paramsOf(state) });

// For the routes that need no data: the model's own shape, if it is known.
export async function describedOf(state) {
  const shape = state.shape.trim() ? [valueOf(state.shape)].flat() : (await inputOf(state)).shape;
  return { input: { shape, dtype: typeOf(state) }, ...paramsOf(state) };
}

// A single row stays flat, which the service reads in the output's shape.
export function expectedOf(state) {
  const pasted = readPaste(state.expected, /^u?int(8|16)$/.exec(statedType(state.expected))?.[0], "expected");
  const isFlat = pasted.shape.length <= 2 && pasted.shape.some((size) => size === pasted.data.length);
  const shape = isFlat
    ? [pasted.data.length]
    : arranged(pasted.shape, state.output_format.trim().toUpperCase() || state.data_format);
  return { ...pasted, shape: shape ?? pasted.shape };
}

export function howRead({ shape }, state) {
  const { N = 1, C = 1, ...sides } = byLetter(state.data_format, shape);
  const plane = `${sizes(Object.values(sides))} (${spatial(state.data_format).join("×")})`;
  if (state.picture)
    return `The image is in use, as the browser draws it at ${plane}, in uint8 ${C > 3 ? "RGBA" : "RGB"}.`;
  const more = N * C > 1 ? `, with ${C} channels in a batch of ${N}, as data_format is ${state.data_format}` : "";
  const model = state.shape.trim() && ` The translation and the vectors are for the shape under More, ${state.shape}.`;
  return `The grid is in use, read as ${plane}${more}.${model}`;
}
