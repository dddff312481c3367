// What fills the form: a pasted layer, a layer of a model, or an image.

import { revealChosen } from "./answers.js";
import { $ } from "./dom.js";
import { change, stateOf } from "./form.js";
import { changesFor } from "./layers.js";
import { Panel } from "./panel.js";
import { pictureOf } from "./pictures.js";
import { auditView, sampleView } from "./reports.js";
import { runtimeParams } from "./request.js";
import { post } from "./service.js";
import { rememberLayer, settledState } from "./stated.js";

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

// `layout` is the grid's own, which is not the layer's to hand on to the next grid.
function take({ changes, layout }, layer, more) {
  rememberLayer(layer, stateOf(), changes);
  change({ ...changes, ...layout, ...more });
}

function gridNotes({ changes, isTooLarge }) {
  const isJudged = stateOf().expected.trim() && " Your own output is now checked against the sample.";
  if (isTooLarge) return ["Its windows are too large for a sample, so the grid is as it was."];
  return "grid" in changes ? [`A sample has replaced the grid; Back restores that.${isJudged || ""}`] : [];
}

async function readLayer(signal) {
  if (!$("text").value.trim()) return;
  const layer = await parsed($("text").value, signal);
  const found = await changesFor(layer, await settledState(), signal);
  if (!signal.aborted) take(found, layer);
  const { op, dialect, dtype } = found.changes;
  return [
    `Read as ${op} in ${dialect}.`,
    !layer.input && `It states no input, so it is tried on ${dtype}; dtype changes that.`,
    ...gridNotes(found),
    ...layer.warnings,
  ];
}

// The sample is for the runtime `to`, if that differs; and else for all that do. Its first marked cell is chosen.
// A layer with a fault opens as its graph says, and the runtime that is at fault stands for its framework.
async function takeLayer(signal, audited, to) {
  const { fault, targets } = audited;
  const layer = { ...audited, params: fault?.params ?? audited.params };
  const standing = (name) => (fault && runtimeParams(name).dialect === fault.params.dialect ? fault.runtime : name);
  const changed = Object.keys(targets).filter((name) => targets[name].exact === false);
  const rivals = [...new Set((changed.includes(to) ? [to] : changed).map(standing))];
  $("comparing").focus();
  const found = await changesFor(layer, await settledState(), signal, rivals);
  if (signal.aborted) return;
  const ticked = stateOf().runtimes.split(",");
  const [rival, cells] =
    found.marks.find(([name]) => (fault ? name === fault.runtime : ticked.includes(name))) ?? found.marks[0] ?? [];
  const runtimes = String([...ticked, rival, to].filter(Boolean));
  take(found, layer, { runtimes, ...(to && { to }), ...(rival && { cell: `${rival}:${cells[0]}` }) });
  if (to) {
    $("translation").open = true;
    $("translation").firstElementChild.focus();
  } else if (rival) revealChosen();
  const shown = found.marks.map(([name]) => name);
  return [fault?.detail, ...gridNotes(found), sampleView(rivals, shown)];
}

async function takePicture(signal, file) {
  const picture = await pictureOf(file);
  if (!signal.aborted) change({ picture, cell: "", shape: "" });
}

async function auditFile(signal, file) {
  const report = await post("audit", file, signal).catch((error) => {
    throw Object.assign(error, { message: `${file.name}: ${error.message}` });
  });
  return auditView(file.name, report, (layer, to) => sampling.run(layer, to));
}

export const pasting = new Panel($("pasting"), readLayer);
export const sampling = new Panel($("sampling"), takeLayer, { busy: "Looking for a sample…" });
export const opening = new Panel($("opening"), takePicture, { scope: $("layer"), busy: "Reading the image…" });
const audit = new Panel($("audit"), auditFile, { busy: "Auditing…" });

// A new file ends the problems of those before it.
function useFile(file) {
  opening.dismiss();
  if (/\.(tflite|onnx)$/i.test(file.name)) {
    $("audit").hidden = false;
    $("audit").focus();
    return audit.run(file);
  }
  if (audit.hasFailed) {
    audit.dismiss();
    $("audit").hidden = true;
  }
  opening.run(file);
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
