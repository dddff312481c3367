// What fills the form: a pasted layer, a layer of a model, or an image.

import { revealChosen } from "./answers.js";
import { $ } from "./dom.js";
import { change, stateOf } from "./form.js";
import { changesFor, runtimeOf } from "./layers.js";
import { Panel } from "./panel.js";
import { pictureOf } from "./pictures.js";
import { ONLY_POOLING, isUnpool, sampleView } from "./reports.js";
import { runtimeParams } from "./request.js";
import { Refusal, post } from "./service.js";
import { rememberLayer, settledState } from "./stated.js";

// The causes by which two runtimes can differ on the same parameters.
const CAUSES_IN_RUNTIMES = ["rounding", "divisor", "overhang", "border", "lp formula", "indices"];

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
  if (isUnpool(layer)) throw new Refusal("text", `This is an unpooling layer. ${ONLY_POOLING}`);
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

// Puts a model's layer in the form, on a sample on which `rivals` differ, and chooses its first marked cell.
// That is in the card of `favourite`, if there is one. Gives the notes on the grid, and the rivals that differ on it.
async function takeLayer(signal, layer, rivals, { to, favourite } = {}) {
  $("comparing").focus();
  const found = await changesFor({ ...layer, inModel: true }, await settledState(), signal, rivals);
  signal.throwIfAborted();
  const ticked = stateOf().runtimes.split(",");
  const [rival, cells] =
    found.marks.find(([name]) => (favourite ? name === favourite : ticked.includes(name))) ?? found.marks[0] ?? [];
  const runtimes = String([...ticked, rival, to].filter(Boolean));
  take(found, layer, { runtimes, ...(to && { to }), ...(rival && { cell: `${rival}:${cells[0]}` }) });
  if (to) {
    $("translation").open = true;
    $("translation").firstElementChild.focus();
  } else if (rival) revealChosen();
  return { notes: gridNotes(found), shown: found.marks.map(([name]) => name) };
}

// The sample is for the runtime `to`, if that differs; and else for all that do.
// A layer with a fault opens as its graph says, and the runtime that is at fault stands for its framework.
async function takeAudited(signal, audited, to) {
  const { fault, targets } = audited;
  const layer = { ...audited, params: fault?.params ?? audited.params, ownDivisors: true };
  const standing = (name) => (fault && runtimeParams(name).dialect === fault.params.dialect ? fault.runtime : name);
  const changed = Object.keys(targets).filter((name) => targets[name].exact === false);
  const rivals = [...new Set((changed.includes(to) ? [to] : changed).map(standing))];
  const { notes, shown } = await takeLayer(signal, layer, rivals, { to, favourite: fault?.runtime });
  return [fault?.detail, ...notes, sampleView(rivals, shown)];
}

// `side` is "source" or "port". The form holds one layer, so a sample can show the pair's difference only where that
// comes from the partner's runtime, and not from its parameters.
async function takePaired(signal, pair, side, file) {
  const [layer, partner] = side === "source" ? [pair.source, pair.port] : [pair.port, pair.source];
  const causes = pair.causes.map(({ cause }) => cause);
  const rival = runtimeOf(partner.params);
  const canShow = rival !== runtimeOf(layer.params) && causes.some((cause) => CAUSES_IN_RUNTIMES.includes(cause));
  const ownDivisors = causes.includes("divisor");
  const { notes, shown } = await takeLayer(signal, { ...layer, ownDivisors }, canShow ? [rival] : []);
  return [
    `This is ${layer.name} of ${file}. Every card runs this layer; none runs its partner.`,
    ...notes,
    shown.length > 0 && `It differs in ${rival}, which is its partner's runtime.`,
    !shown.length && !pair.exact && "The cards do not show how the two differ. The diff's verdict stands.",
  ];
}

async function takePicture(signal, files) {
  if (files.length > 1) throw new Refusal("file", "Give one image, one model, or two models at a time.");
  const picture = await pictureOf(files[0]);
  if (!signal.aborted) change({ picture, cell: "", shape: "" });
}

export const pasting = new Panel($("pasting"), readLayer);
export const opening = new Panel($("opening"), takePicture, { scope: $("layer"), busy: "Reading the image…" });
export const sampling = new Panel($("sampling"), (signal, taker, ...given) => taker(signal, ...given), {
  busy: "Looking for a sample…",
});
export const openAudited = (...given) => sampling.run(takeAudited, ...given);
export const openPaired = (...given) => sampling.run(takePaired, ...given);

$("use-grid").addEventListener("click", () => {
  change({ picture: "", cell: "" });
  $("grid").focus();
});
