// Keeps the page and its address in step with the form.

import { answers } from "./answers.js";
import { $ } from "./dom.js";
import { build, fill, fillFromAddress, keepInAddress, offers, stateOf } from "./form.js";
import { Panel, retryAll } from "./panel.js";
import { statedFormat, statedType } from "./pastes.js";
import { isUnused } from "./request.js";
import { get } from "./service.js";
import { opening, pasting } from "./sources.js";
import { copying, diagnosis, translation, vectors } from "./tools.js";

const TYPING_PAUSE = 200;
const ALL = [answers, diagnosis, translation, vectors, copying, opening];
const ONLY = { text: [pasting], expected: [diagnosis], to: [translation], count: [vectors], marks: [] };
const waiting = new Set();
let timer;
let lastStated = {};

const statedBy = (grid) => ({ dtype: statedType(grid), data_format: statedFormat(grid) });

function showWhatIsUsed(state) {
  for (const control of $("layer").elements) control.disabled = isUnused(control.name, state);
  $("dtype").closest("label").style.visibility = state.picture ? "hidden" : "";
  $("use-grid").hidden = !state.picture;
  $("grid").classList.toggle("stale", Boolean(state.picture));
}

// A state that was refused is not worth a step of Back, so the next one replaces it.
function runWaiting() {
  keepInAddress(!answers.hasFailed);
  for (const panel of waiting) panel.run();
  waiting.clear();
}

function refresh(panels, pause) {
  showWhatIsUsed(stateOf());
  lastStated = statedBy($("grid").value);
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
  if (name === "file") return;
  if (name === "key") return retryAll();
  if (name === "explicit_paddings" && target.value) fill({ padding: "" });
  if (name === "padding" && target.value !== "EXPLICIT") fill({ explicit_paddings: "" });
  if (name === "grid") {
    // What a paste states is taken once, so that it can then be changed.
    const stated = Object.entries(statedBy(target.value));
    const taken = stated.filter(([name, value]) => value !== lastStated[name] && offers(name, value));
    fill({ picture: "", ...Object.fromEntries(taken) });
  }
  refresh(ONLY[name] ?? ALL, TYPING_PAUSE);
}

function followAddress() {
  const given = fillFromAddress();
  $("diagnosis").open ||= "expected" in given;
  $("translation").open ||= "to" in given;
  keepInAddress(false);
  refresh(ALL, 0);
}

function start() {
  document.querySelector("main").hidden = false;
  $("layer").addEventListener("submit", (event) => event.preventDefault());
  addEventListener("input", onInput);
  addEventListener("popstate", followAddress);
  followAddress();
}

new Panel($("start"), async () => build(await get("openapi.json")), { onShown: start }).run();
