// The form. Its state is a text for each name, and what differs from the first state is kept in the address.

import { $, element } from "./dom.js";

const form = $("layer");
const IN_NO_FRAMEWORK = ["mode", "median", "uint32", "uint64", "bool", "nodata", "min_valid"];
const ALWAYS_SET = ["op", "dialect", "dtype", "to", "data_format"];
const LONGEST_HASH = 2_000_000;
let first = {};

// The names of the fields that are the service's parameters. `variant` is a part of `dialect` here.
export const PARAMETERS = [];

const controls = () => [...form.elements].filter((control) => control.name);
const option = (value) => element("option", { value }, value || "default");

function choicesOf(schema) {
  const [own] = schema.anyOf ?? [schema];
  return own.type === "boolean" ? ["true", "false"] : own.enum?.filter((name) => !IN_NO_FRAMEWORK.includes(name));
}

// The fields and their choices come from the service's own schema.
export function build({ components: { schemas } }) {
  const { input, variant, ...parameters } = schemas.PoolRequest.properties;
  const { to } = schemas.TranslateRequest.properties;
  PARAMETERS.push(...Object.keys(parameters).filter((name) => !IN_NO_FRAMEWORK.includes(name)));
  for (const name of PARAMETERS.filter((name) => !form.elements.namedItem(name))) {
    const control = element(choicesOf(parameters[name]) ? "select" : "input", { name });
    $("more").append(element("label", { title: parameters[name].description }, `${name} `, control));
  }
  for (const select of controls().filter((control) => control.type === "select-one")) {
    const others = { dtype: parameters.output_dtype, dialect: to, to, own_activation: parameters.activation };
    const schema = others[select.name] ?? parameters[select.name];
    select.append(...[...(ALWAYS_SET.includes(select.name) ? [] : [""]), ...choicesOf(schema)].map(option));
    select.value = select.dataset.start ?? "";
  }
  for (const value of choicesOf(to)) {
    const checked = $("runtimes").dataset.start.split(" ").includes(value);
    const box = element("input", { type: "checkbox", name: "runtimes", value, checked });
    box.setAttribute("form", form.id);
    $("runtimes").append(element("label", { className: "choice" }, box, value));
  }
  first = stateOf();
}

export const offers = (name, value) => [...form.elements[name].options].some((one) => one.value === value);

export function stateOf() {
  const texts = {};
  for (const { name, type, value, checked } of controls())
    (texts[name] ??= []).push(...(type !== "checkbox" || checked ? [value] : []));
  return Object.fromEntries(Object.entries(texts).map(([name, parts]) => [name, parts.join(",")]));
}

// A choice that the form lacks is added, so that the service refuses it by name.
export function fill(changes) {
  for (const control of controls().filter(({ name }) => Object.hasOwn(changes, name))) {
    const text = changes[control.name];
    if (control.type === "select-one" && !offers(control.name, text)) control.append(option(text));
    if (control.type === "checkbox") control.checked = text.split(",").includes(control.value);
    else control.value = text;
  }
}

// As `fill`, and the page follows. Back undoes it, even to a state that was refused or only just typed.
export function change(changes) {
  keepInAddress(true);
  fill(changes);
  keepInAddress(true);
  form.dispatchEvent(new Event("input", { bubbles: true }));
}

export function fillFromAddress() {
  const given = { ...Object.fromEntries(new URLSearchParams(location.hash.slice(1))), ...history.state };
  fill({ ...first, ...given });
  return given;
}

// `isNew` makes it a step that Back undoes. Chromium forgets an address of over 2 MiB, so the pastes of such a one
// are kept beside it in the history.
export function keepInAddress(isNew) {
  const changed = new URLSearchParams(Object.entries(stateOf()).filter(([name, text]) => text !== first[name]));
  const pastes =
    changed.toString().length > LONGEST_HASH ? { grid: stateOf().grid, expected: stateOf().expected } : null;
  for (const name in pastes) changed.set(name, "");
  const address = Object.assign(new URL(location), { hash: changed.toString() });
  const isSame = address.hash === location.hash && JSON.stringify(pastes) === JSON.stringify(history.state);
  if (!isSame) history[isNew ? "pushState" : "replaceState"](pastes, "", address);
}
