// Keeps the page and its address in step with the form.

import { answers } from "./answers.js";
import { $ } from "./dom.js";
import "./files.js";
import { build, fill, fillFromAddress, keepInAddress, stateOf } from "./form.js";
import { Panel, retryAll } from "./panel.js";
import { statedType } from "./pastes.js";
import { isUnused } from "./request.js";
import { get } from "./service.js";
import { opening, pasting, sampling } from "./sources.js";
import { followNewGrid, remember, rememberAddress } from "./stated.js";
import { copying, diagnosis, translation, vectors } from "./tools.js";

const TYPING_PAUSE = 200;
const ALL = [answers, diagnosis, translation, copying];
const ONLY = {
  text: [pasting],
  expected: [diagnosis],
  to: [translation],
  integer_only: [translation],
  count: [],
  marks: [],
};
const waiting = new Set();
let timer;
let lastType;
let isReplacing = false;
let hasNewGrid = false;

// A paste takes the place of the whole grid. A key that is typed over it, or a paste into it, is only an edit.
function onBeforeGridInput({ target: { value, selectionStart, selectionEnd }, data, inputType }) {
  const rest = value.slice(0, selectionStart) + value.slice(selectionEnd);
  isReplacing = !rest.trim() && (inputType.startsWith("insertFrom") || data?.length > 1);
}

function showWhatIsUsed(state) {
  for (const control of $("layer").elements) control.disabled = isUnused(control.name, state);
  $("dtype").closest("label").style.visibility = state.picture ? "hidden" : "";
  $("own-divisors").hidden = !state.count_include_pad;
  $("own-activation").hidden = !state.own_activation;
  $("use-grid").hidden = !state.picture;
  $("grid").classList.toggle("stale", Boolean(state.picture));
}

// A state that was refused is not worth a step of Back, so the next one replaces it, unless that has another grid.
function runWaiting() {
  keepInAddress(!answers.hasFailed || hasNewGrid);
  hasNewGrid = false;
  for (const panel of waiting) panel.run();
  waiting.clear();
}

// What was said of a download, a file or a sample is not about the form as it is now. Only a new text cures a text.
function dismissOld() {
  for (const panel of [vectors, opening, sampling]) panel.dismiss();
  if (pasting.refused && pasting.refused !== "text") pasting.dismiss();
}

function refresh(panels, pause) {
  showWhatIsUsed(stateOf());
  if (panels === ALL) dismissOld();
  lastType = statedType($("grid").value);
  for (const panel of panels) {
    panel.outdate();
    waiting.add(panel);
  }
  clearTimeout(timer);
  timer = setTimeout(runWaiting, pause);
}

function onInput({ target }) {
  if (target === $("layer")) return refresh(ALL, 0);
  const name = target.name || target.id;
  if (name === "file" || !target.form) return;
  if (name === "key") return retryAll();
  if (name === "explicit_paddings" && target.value) fill({ padding: "" });
  if (name === "padding" && target.value !== "EXPLICIT") fill({ explicit_paddings: "" });
  if (name === "count") vectors.dismiss();
  if (name === "grid") fill({ picture: "" });
  if (name === "grid" && (isReplacing || statedType(target.value) !== lastType)) {
    hasNewGrid = true;
    followNewGrid(stateOf());
  }
  remember(stateOf(), [name], "user");
  refresh(ONLY[name] ?? ALL, TYPING_PAUSE);
}

function followAddress() {
  const given = fillFromAddress();
  $("diagnosis").open ||= "expected" in given;
  $("translation").open ||= "to" in given || "integer_only" in given;
  rememberAddress(stateOf(), Object.keys(given));
  keepInAddress(false);
  refresh(ALL, 0);
}

function start() {
  document.querySelector("main").hidden = false;
  $("layer").addEventListener("submit", (event) => event.preventDefault());
  $("grid").addEventListener("beforeinput", onBeforeGridInput);
  addEventListener("input", onInput);
  addEventListener("popstate", followAddress);
  followAddress();
}

new Panel($("start"), async () => build(await get("openapi.json")), { onShown: start }).run();
