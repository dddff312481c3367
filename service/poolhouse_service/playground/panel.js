// A part of the page that shows one question's answer. Each fails by itself, and none shows an old answer as current.

import { $, button, element, paragraph } from "./dom.js";
import { forget, watch } from "./offscreen.js";
import { Failure, Refusal } from "./service.js";

const FIELDS = { input: "grid", Authorization: "key", variant: "dialect" };
// The error of each panel that has failed.
const failed = new Map();
const askingForKey = element("p", { id: "key-problem", className: "problem wide", role: "alert" });

export const retryAll = () => [...failed.keys()].forEach((panel) => panel.retry());

function fieldOf(parameter) {
  const name = FIELDS[parameter] ?? parameter;
  const field = $("layer").elements.namedItem(name);
  return field instanceof Element && field.closest("label") ? field : null;
}

export class Panel {
  #turn;
  #field;
  #given = [];
  #placed;

  // `ask(signal, ...given)` gives any elements to show, or texts for paragraphs. A refusal goes by its field, if that
  // lies within `scope`. `busy` is shown while it runs.
  constructor(section, ask, { scope = section, onShown = () => {}, busy } = {}) {
    Object.assign(this, { section, ask, scope, onShown, busy, shown: section.querySelector(":scope > .shown") });
    this.state = element("span", { className: "state" });
    this.problem = element("p", { id: `${section.id}-problem`, className: "problem wide", role: "alert" });
    section.append(this.state);
  }

  // Whatever is under way is dropped, and whatever is shown is dimmed.
  outdate(word = "Updating…") {
    this.#turn?.abort();
    this.section.ariaBusy = true;
    this.state.textContent = word;
    this.shown.classList.add("stale");
    this.shown.inert = true;
  }

  async run(...given) {
    this.outdate(this.busy);
    const { signal } = (this.#turn = new AbortController());
    this.#given = given;
    const found = await this.ask(signal, ...given).catch((error) => error);
    if (signal.aborted) return;
    this.#clear();
    if (found instanceof Error) return this.#report(found);
    const elements = (found ?? []).filter(Boolean).map((one) => (typeof one === "string" ? paragraph(one) : one));
    this.shown.replaceChildren(...elements);
    this.shown.classList.remove("stale");
    this.shown.inert = false;
    this.onShown();
  }

  get hasFailed() {
    return failed.has(this);
  }

  retry() {
    return this.run(...this.#given);
  }

  // Drops what it shows, and its problem. Work that is under way goes on.
  dismiss() {
    if (this.section.ariaBusy !== "true") this.reset();
  }

  // Drops what it shows, its problem, and the work that is under way.
  reset() {
    this.#turn?.abort();
    this.#clear();
    this.shown.replaceChildren();
  }

  // The parameter that was refused, if any.
  get refused() {
    return failed.get(this)?.parameter;
  }

  #clear() {
    failed.delete(this);
    this.section.ariaBusy = false;
    this.state.textContent = "";
    this.#placed?.remove();
    if (this.#placed) forget(this.#placed);
    for (const name of ["aria-invalid", "aria-describedby"]) this.#field?.removeAttribute(name);
    this.#field = this.#placed = null;
  }

  #report(error) {
    if (!(error instanceof Refusal || error instanceof Failure)) throw error;
    failed.set(this, error);
    if (this.shown.childElementCount) this.state.textContent = "Out of date";
    const field = error instanceof Refusal ? fieldOf(error.parameter) : null;
    const problem = (this.#placed = field === $("key") ? askingForKey : this.problem);
    problem.replaceChildren(error.message);
    watch(problem);
    if (error instanceof Failure) problem.append(" ", button("Retry", retryAll));
    if (field !== $("key") && !this.scope.contains(field)) return this.shown.before(problem);
    const label = field.closest("label");
    label.after(problem);
    field.ariaInvalid = true;
    field.setAttribute("aria-describedby", problem.id);
    field.closest("details")?.setAttribute("open", "");
    this.#field = field;
    if (label.hidden) {
      label.hidden = false;
      field.focus();
    }
  }
}
