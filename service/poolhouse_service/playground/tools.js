// What can be done with the layer in the form: a diagnosis, a translation, vectors, and code.

import { choose } from "./answers.js";
import { asCurl, asPython } from "./code.js";
import { fromFirstTaker } from "./comparison.js";
import { $, copy, download, element, sizes } from "./dom.js";
import { change, stateOf } from "./form.js";
import { Panel } from "./panel.js";
import { diagnosisView, translationView } from "./reports.js";
import { describedOf, expectedOf, requestOf, runtimeParams, runtimesOf, textOf, valueOf } from "./request.js";
import { post, toJson } from "./service.js";
import { settledState } from "./stated.js";

async function diagnose(signal) {
  if (!stateOf().expected.trim()) return;
  const state = await settledState();
  const request = await requestOf(state);
  const body = { expected: await expectedOf(state, request.input), ...request, dialects: runtimesOf(state) };
  const apply = (params) => change(Object.fromEntries(Object.keys(params).map((name) => [name, textOf(params[name])])));
  const show = (index) => {
    choose(state.dialect, index, true);
    $("why").focus();
  };
  return diagnosisView(state.dialect, await post("compare", body, signal), apply, show);
}

async function translate(signal) {
  if (!$("translation").open) return;
  const state = await settledState();
  const body = { ...(await describedOf(state)), to: state.to, integer_only: state.integer_only ? true : undefined };
  return translationView(body.input, await post("translate", body, signal));
}

// It is of the layer as it was when asked for, and goes on while the form is edited.
async function makeVectors(signal) {
  const state = await settledState();
  const { input, ...params } = await describedOf(state);
  input.shape = input.shape.map((size, axis) => size ?? (params.data_format[axis] === "N" ? 1 : null));
  const zip = await post("vectors", { input, ...params, count: valueOf(state.count) }, signal, "application/zip");
  download(zip, "vectors.zip");
  const isEdited = toJson({ ...stateOf(), cell: "" }) !== toJson({ ...state, cell: "" });
  return [
    isEdited && "The form has changed since you asked. These vectors are for the layer as it was then.",
    `vectors.zip has cases for ${input.dtype} ${sizes(input.shape)}, as .npy, binary, hex and C.`,
    "Its manifest lists the faults that they catch. Unpack it, run your block, and then:",
    element("pre", {}, "poolhouse compare vectors --expected DUMP --text"),
  ];
}

// The code is made from the form, whatever has been answered. It is for the runtime that the answers are measured against.
async function writeCode(signal, asCode) {
  if (!asCode) return;
  const state = await settledState();
  const request = await requestOf(state);
  const { shape, dtype } = request.input;
  const taker = await fromFirstTaker(runtimesOf(state), async (name) => {
    await post("shape", { ...request, ...runtimeParams(name), input: { shape, dtype } }, signal);
    return name;
  });
  return [
    taker !== state.dialect && `${state.dialect} refuses this layer, so the code is for ${taker}.`,
    element("p", { id: "copied", role: "status" }),
    element("pre", { id: "code", tabIndex: 0 }, asCode({ ...request, ...runtimeParams(taker) })),
  ];
}

export const diagnosis = new Panel($("diagnosis"), diagnose);
export const translation = new Panel($("translation"), translate);
export const vectors = new Panel($("vectors"), makeVectors, { busy: "Making them…" });
export const copying = new Panel($("copying"), writeCode, { onShown: () => $("code") && copy($("code"), $("copied")) });

$("translation").addEventListener("toggle", () => translation.run());
$("download").addEventListener("click", () => vectors.run());
$("copy-curl").addEventListener("click", () => copying.run(asCurl));
$("copy-python").addEventListener("click", () => copying.run(asPython));
