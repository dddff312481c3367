// The form's state as a request.

import { arranged, byLetter, planesIn, spatial } from "./axes.js";
import { sizes } from "./dom.js";
import { PARAMETERS } from "./form.js";
import { readPaste, statedFormat, statedType } from "./pastes.js";
import { pictureTensor } from "./pictures.js";
import { Refusal, fromJson, toJson } from "./service.js";

const DECIMAL = /^[+-]?((0|[1-9]\d*)(\.\d*)?|\.\d+)(e[+-]?\d+)?$/i;

export const isQuantization = (name) => /_(scale|zero_point|range)$/.test(name);

// An image is of bytes. They are signed if a zero point is negative, so that the layer keeps it.
export function typeOf(state) {
  if (!state.picture) return state.dtype;
  return [state.input_zero_point, state.output_zero_point].some((text) => valueOf(text) < 0) ? "int8" : "uint8";
}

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
  if (state.picture) return pictureTensor(state.picture, letters, typeOf(state));
  const pasted = await readPaste(state.grid, state.dtype, "input");
  const isStated = (await statedFormat(state.grid, spatial(letters).length)) === letters;
  const isUnbatched = pasted.shape.length === letters.length - 1;
  const shape = isStated ? [...(isUnbatched ? [1] : []), ...pasted.shape] : arranged(pasted.shape, letters);
  if (!shape) throw new Refusal("input", `Its shape, ${sizes(pasted.shape)}, does not suit data_format ${letters}.`);
  return { ...pasted, shape };
}

export const requestOf = async (state) => ({ input: await inputOf(state), ...paramsOf(state) });

// For the routes that need no data: the model's own shape, if it is known.
export async function describedOf(state) {
  const shape = state.shape.trim() ? [valueOf(state.shape)].flat() : (await inputOf(state)).shape;
  return { input: { shape, dtype: typeOf(state) }, ...paramsOf(state) };
}

// A single row stays flat, which the service reads in the output's shape. Only one plane is put in the output's layout.
export async function expectedOf(state, input) {
  const pasted = await readPaste(state.expected, /^u?int(8|16)$/.exec(statedType(state.expected))?.[0], "expected");
  const isFlat = pasted.shape.length <= 2 && pasted.shape.includes(pasted.data.length);
  if (isFlat) return { ...pasted, shape: [pasted.data.length] };
  if (planesIn(state.data_format, input.shape) > 1) return pasted;
  const letters = state.output_format.trim().toUpperCase() || state.data_format;
  return { ...pasted, shape: arranged(pasted.shape, letters) ?? pasted.shape };
}

function numbersRead(state) {
  const { input_scale: scale, input_zero_point: zero = 0 } = paramsOf(state);
  const stated = statedType(state.grid) ?? state.dtype;
  const scaled = scale === undefined ? "" : `, with scale ${scale} and zero point ${zero}`;
  return `Its cells are ${state.dtype}${scaled}${stated === state.dtype ? "" : `, though it states ${stated}`}.`;
}

export function howRead({ shape, dtype }, state) {
  const { N = 1, C = 1, ...sides } = byLetter(state.data_format, shape);
  const plane = `${sizes(Object.values(sides))} (${spatial(state.data_format).join("×")})`;
  const signed = dtype === "int8" ? " Each byte is less 128, as a zero point is negative." : "";
  if (state.picture)
    return `The image is in use, as the browser draws it at ${plane}, in ${dtype} ${C > 3 ? "RGBA" : "RGB"}.${signed}`;
  const more = N * C > 1 ? `, with ${C} channels in a batch of ${N}, as data_format is ${state.data_format}` : "";
  const model = state.shape.trim() && ` The translation and the vectors are for the shape under More, ${state.shape}.`;
  return `The grid is in use, read as ${plane}${more}. ${numbersRead(state)}${model}`;
}
