// Pasted tensors. The service reads their numbers; the form follows the type and the layout that they state.

import { cellsIn } from "./axes.js";
import { Refusal, post } from "./service.js";

export const MOST_CELLS = 100_000;
const latestReadings = new Map();

const isOfText = (error) => ["text", "body"].includes(error.parameter);

// Gives the tensor in `text`. With no `dtype`, it has the widest type of the kind that the digits show.
// `parameter` names the field, for refusals. Several panels need each text, so they share one request.
export async function readPaste(text, dtype, parameter) {
  if (!text.trim()) throw new Refusal(parameter, "Type or paste some numbers, a row per line.");
  if (parameter === "input" && text.includes("quantization_scheme=")) {
    const advice = "Paste its int_repr(), and enter its scale and zero point.";
    throw new Refusal(parameter, `A quantized tensor prints its real values. ${advice}`);
  }
  const route = dtype ? `tensor?${new URLSearchParams({ dtype })}` : "tensor";
  const key = `${parameter} ${route}`;
  if (latestReadings.get(key)?.text !== text) latestReadings.set(key, { text, tensor: post(route, new Blob([text])) });
  try {
    return await latestReadings.get(key).tensor;
  } catch (error) {
    if (isOfText(error)) throw new Refusal(parameter, error.message[0].toUpperCase() + error.message.slice(1));
    latestReadings.delete(key); // another try may work
    throw error;
  }
}

export const hasFractions = (text) => /\d\.|\.\d|\de-\d|\b(nan|inf|infinity)\b/i.test(text);

// The type that a printout or a C array states. PyTorch and NumPy leave out their default types, which the digits show.
export function statedType(text) {
  const [, printer, numbers] = /\b(tensor|array)\((\[[^)=]*)/.exec(text) ?? [];
  const implied = printer && (hasFractions(numbers) ? { tensor: "float32", array: "float64" }[printer] : "int64");
  const declared =
    /\b(u?int\d+)_t\b/.exec(text)?.[1] ?? { float: "float32", double: "float64" }[/\b(float|double) /.exec(text)?.[1]];
  return /\bdtype=['"]?(?:\w+\.)?(b?float\d+|u?int\d+)/.exec(text)?.[1] ?? declared ?? implied;
}

// PyTorch has its channels first, and TensorFlow last. That matters only if there are more planes than one.
// `rank` is the layer's number of spatial axes, and a printout with too many axes for that has more.
export async function statedFormat(text, rank) {
  const isFirst = /\btensor\(\[/.test(text);
  if (!isFirst && !text.includes("tf.Tensor")) return undefined;
  try {
    const { shape } = await readPaste(text, undefined, "input");
    const space = "DHW".slice(-Math.max(rank, shape.length - 2));
    const sides = shape.filter((size) => size > 1).length;
    const leads = isFirst && shape.at(-1) > 1 && cellsIn(shape.slice(0, -space.length)) > 1;
    if (sides > space.length || leads) return isFirst ? `NC${space}` : `N${space}C`;
  } catch (error) {
    if (error.parameter !== "input") throw error;
  }
}
