// What fills the form: a pasted layer, a layer of a model, or an image.

import { $, paragraph } from "./dom.js";
import { change, stateOf } from "./form.js";
import { changesFor } from "./layers.js";
import { Panel } from "./panel.js";
import { pictureOf } from "./pictures.js";
import { auditView } from "./reports.js";
import { runtimeParams } from "./request.js";
import { post } from "./service.js";

// A name such as max_pool2d could be anyone's, and is then the reference's.
async function parsed(text, signal) {
  try {
    return await post("parse", { text }, signal);
  } catch (error) {
    if (error.parameter !== "dialect") throw error;
    const { dialect } = runtimeParams(stateOf().dialect);
    return post("parse", { text, dialect }, signal).catch(() => Promise.reject(error));
  }
}

async function readLayer(signal) {
  if (!$("text").value.trim()) return [];
  const layer = await parsed($("text").value, signal);
  const changes = await changesFor(layer, stateOf(), signal);
  if (!signal.aborted) change(changes);
  return [
    `Read as ${changes.op} in ${changes.dialect}.`,
    !layer.input && "It states no input, so dtype and the scales are as they were.",
    "grid" in changes && "A sample that suits it has replaced the grid; Back restores that.",
    ...layer.warnings,
  ].map((line) => line && paragraph(line));
}

async function open(signal, changesOf) {
  const changes = await changesOf?.(signal);
  if (changes && !signal.aborted) change(changes);
  return [];
}

async function openLayer(layer, to) {
  const { runtimes } = stateOf();
  const changed = Object.keys(layer.targets).filter((name) => layer.targets[name].max_difference);
  const rival = to ?? changed.find((name) => runtimes.split(",").includes(name)) ?? changed[0];
  const more = { ...(to && { to }), ...(rival && { runtimes: `${runtimes},${rival}` }) };
  await opening.run(async (signal) => ({ ...(await changesFor(layer, stateOf(), signal, rival)), ...more }));
  if (to) $("translation").open = true;
  (to ? $("translation").firstElementChild : $("comparing")).focus();
}

export const pasting = new Panel($("pasting"), readLayer);
export const opening = new Panel($("opening"), open, { scope: $("layer") });
const audit = new Panel($("audit"), async (signal, file) =>
  auditView(file.name, await post("audit", file, signal), openLayer),
);

function useFile(file) {
  if (/\.(tflite|onnx)$/i.test(file.name)) {
    $("audit").hidden = false;
    $("audit").focus();
    return audit.run(file);
  }
  const zeroPoint = stateOf().input_zero_point < 0 ? { input_zero_point: "0" } : {};
  opening.run(async () => ({ picture: await pictureOf(file), cell: "", shape: "", ...zeroPoint }));
}

$("file").addEventListener("change", ({ target }) => {
  if (target.files.length) useFile(target.files[0]);
  target.value = ""; // so that the same file can be chosen again
});
$("use-grid").addEventListener("click", () => {
  change({ picture: "", cell: "" });
  $("grid").focus();
});
addEventListener("dragover", (event) => event.preventDefault());
addEventListener("drop", (event) => {
  if (!event.dataTransfer.files.length) return;
  event.preventDefault();
  useFile(event.dataTransfer.files[0]);
});
