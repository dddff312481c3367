// What can be done with the layer in the form: a diagnosis, a translation, vectors, and code.

import { choose } from "./answers.js";
import { asCurl, asPython } from "./code.js";
import { $, copy, element, paragraph, sizes } from "./dom.js";
import { change, stateOf } from "./form.js";
import { Panel } from "./panel.js";
import { diagnosisView, translationView } from "./reports.js";
import { describedOf, expectedOf, requestOf, runtimesOf, textOf, valueOf } from "./request.js";
import { post } from "./service.js";

async function diagnose(signal) {
  const state = stateOf();
  if (!state.expected.trim()) return [];
  const body = { expected: expectedOf(state), ...(await requestOf(state)), dialects: runtimesOf(state) };
  const apply = (params) => change(Object.fromEntries(Object.keys(params).map((name) => [name, textOf(params[name])])));
  const show = (index) => {
    choose(state.dialect, index, true);
    $("why").focus();
  };
  return diagnosisView(state.dialect, await post("compare", body, signal), apply, show);
}

async function translate(signal) {
  if (!$("translation").open) return [];
  const body = { ...(await describedOf(stateOf())), to: stateOf().to };
  return translationView(body.input, await post("translate", body, signal));
}

async function download(signal, isWanted) {
  if (!isWanted) return [];
  const { input, ...params } = await describedOf(stateOf());
  input.shape = input.shape.map((size, axis) => size ?? (params.data_format[axis] === "N" ? 1 : null));
  const zip = await post("vectors", { input, ...params, count: valueOf(stateOf().count) }, signal, "application/zip");
  const href = URL.createObjectURL(zip);
  element("a", { href, download: "vectors.zip" }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
  return [
    paragraph(`vectors.zip has cases for ${input.dtype} ${sizes(input.shape)}, as .npy, binary, hex and C.`),
    paragraph("Its manifest lists the faults that they catch. Unpack it, run your block, and then:"),
    element("pre", {}, "poolhouse compare vectors --expected DUMP --text"),
  ];
}

// The code is made from the form, whatever has been answered.
async function writeCode(signal, asCode) {
  if (!asCode) return [];
  const code = asCode(await requestOf(stateOf()));
  return [element("p", { id: "copied", role: "status" }), element("pre", { id: "code", tabIndex: 0 }, code)];
}

export const diagnosis = new Panel($("diagnosis"), diagnose);
export const translation = new Panel($("translation"), translate);
export const vectors = new Panel($("vectors"), download);
export const copying = new Panel($("copying"), writeCode, { onShown: () => $("code") && copy($("code"), $("copied")) });

$("translation").addEventListener("toggle", () => translation.run());
$("download").addEventListener("click", () => vectors.run(true));
$("copy-curl").addEventListener("click", () => copying.run(asCurl));
$("copy-python").addEventListener("click", () => copying.run(asPython));
