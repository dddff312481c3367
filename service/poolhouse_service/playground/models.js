// The models that the page holds. One is audited. Two are compared, and the second, which is the port, can be fixed.

import { $, bold, button, download, paragraph, soft } from "./dom.js";
import { diffView, fixView } from "./pairs.js";
import { Panel } from "./panel.js";
import { auditView } from "./reports.js";
import { Refusal, post } from "./service.js";
import { openAudited, openPaired, sampling } from "./sources.js";

const PORT = /\.(tflite|onnx)$/i;
// The service refuses the last three, and says how to export them.
const SOURCE_ONLY = /\.(pt2|keras|pt|pth|h5)$/i;
const ROLES = ["source", "port"];
let held = [];

const canBePort = (file) => PORT.test(file.name);
const isSameFile = (one, other) => ["name", "size", "lastModified"].every((key) => one[key] === other[key]);
export const isModel = (file) => canBePort(file) || SOURCE_ONLY.test(file.name);

// A browser will not send a file that has changed since it was chosen, which would look like a failure of the service.
async function checkUnchanged(file) {
  try {
    await file.slice(0, 1).arrayBuffer();
  } catch {
    throw new Refusal("model", `${file.name} has changed or moved since you gave it. Choose or drop it again.`);
  }
}

const inFile = (file, error) => Object.assign(error, { message: `${file.name}: ${error.message}` });

async function postBoth(route, [source, port], signal) {
  const body = new FormData();
  for (const [role, file] of Object.entries({ source, port })) {
    await checkUnchanged(file);
    body.append(role, file, role);
  }
  return post(route, body, signal).catch((error) => {
    const file = { source, like: source, port }[error.parameter];
    throw file ? inFile(file, error) : error;
  });
}

async function auditModel(signal, file) {
  await checkUnchanged(file);
  const report = await post("audit", file, signal).catch((error) => Promise.reject(inFile(file, error)));
  return auditView(file.name, report, openAudited);
}

async function diffModels(signal, files) {
  if (!canBePort(files[1])) throw new Refusal("port", "Neither can be the port. Add a .tflite or .onnx file.");
  const open = (pair, role) => openPaired(pair, role, files[ROLES.indexOf(role)].name);
  const report = await postBoth("diff", files, signal);
  if (!signal.aborted) $("fix").hidden = report.pairs.every((pair) => pair.exact);
  return diffView(report, open);
}

// A plain loop, as a model may have a hundred million bytes.
function bytesOf(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
  return bytes;
}

async function fixPort(signal, files, isIntegerOnly) {
  const { model, ...report } = await postBoth(`fix?integer_only=${isIntegerOnly}`, files, signal);
  signal.throwIfAborted();
  const name = files[1].name.replace(PORT, isIntegerOnly ? ".fixed-integer$&" : ".fixed$&");
  const fixed = new Blob([bytesOf(model)], { type: "application/octet-stream" });
  if (report.changes.length) download(fixed, name);
  return fixView(name, report, () => download(fixed, name));
}

const audit = new Panel($("audit"), auditModel, { busy: "Auditing…" });
const diff = new Panel($("diff"), diffModels, { busy: "Comparing…" });
const fix = new Panel($("fix"), fixPort, { busy: "Fixing…" });

function heldView(file, at) {
  const remove = () => {
    hold(held.toSpliced(at, 1));
    $(held.length ? "models" : "file").focus();
  };
  const role = held.length > 1 ? ["Source", "Port"][at] : "Model";
  const remover = button("Remove", remove, { className: "link", ariaLabel: `Remove the ${role.toLowerCase()}` });
  return paragraph(`${role}: `, bold(file.name), " ", remover);
}

// Nothing that was said of other files stays, not even dimmed.
function hold(files) {
  held = files;
  for (const panel of [audit, diff, fix, sampling]) panel.reset();
  const isPair = held.length > 1;
  $("models").hidden = !held.length;
  $("fix").hidden = true;
  $("models-title").textContent = isPair ? "Diff" : "Audit";
  $("held").replaceChildren(...held.map(heldView));
  $("swap").hidden = !(isPair && held.every(canBePort));
  if (isPair) return diff.run(held);
  $("held").append(soft("Choose or drop a second model to compare the two, and to fix the port."));
  if (held.length) audit.run(held[0]);
}

// A second model joins the first. A third takes the port's place, unless it can only be a source or has that one's name.
function heldWith(file) {
  const [first, second] = held;
  if (second) {
    const isSource = !canBePort(file) || (file.name === first.name && file.name !== second.name);
    return isSource ? [file, second] : [first, file];
  }
  return first && !isSameFile(first, file) && [first, file].some(canBePort) ? [first, file] : [file];
}

// Two files at once replace both.
export function addModels(files) {
  hold((files.length > 1 ? files : heldWith(files[0])).toSorted((a, b) => canBePort(a) - canBePort(b)));
  $("models").focus();
}

// A model that could not be audited is no partner for the next one.
export function dropRefusedModel() {
  if (audit.refused && audit.refused !== "Authorization") hold([]);
}

$("swap").addEventListener("click", () => hold(held.toReversed()));
$("fix-port").addEventListener("click", () => {
  fix.reset();
  fix.run(held, $("fix-integers").checked);
});
$("fix-integers").addEventListener("change", () => fix.reset());
