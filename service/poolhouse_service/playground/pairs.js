// The answers of `diff` and `fix`, in words.

import { bold, button, element, folded, paragraph, soft } from "./dom.js";
import { changeOf, costOf, counted, describedLayer, isUnpool } from "./reports.js";
import { brief } from "./tensors.js";

const SIDES = { source: "Source", port: "Port" };

const capitalized = (text) => text[0].toUpperCase() + text.slice(1);
const causeNames = (causes) => (causes.length ? ` (${causes.map(({ cause }) => cause).join(", ")})` : "");
const listView = (rows) => element("ol", { className: "pairs" }, ...rows);

function boundOf({ absolute, relative }) {
  const share = relative && `${brief(relative)} times the input's largest magnitude`;
  return `It is off by at most ${[absolute && brief(absolute), share].filter(Boolean).join(" plus ") || 0}.`;
}

// A layer that was not cleared, with its reason.
const unjudgedView = (word, { file, name, operator, reason, bound }) =>
  element(
    "p",
    { className: "unjudged" },
    bold(`${word} in the ${file}: `),
    `${name} (${operator}). ${reason}`,
    bound && ` ${boundOf(bound)}`,
  );

function pairView(pair, number, open) {
  const verdict = pair.exact && !pair.same_quantization && !isUnpool(pair.port) ? "same windows and divisors" : changeOf(pair);
  const names = `${pair.source.name} → ${pair.port.name}`;
  const title = element("span", {}, bold(capitalized(verdict)), `${causeNames(pair.causes)}: ${names}`);
  const sideViews = Object.entries(SIDES).flatMap(([side, word]) => {
    const ariaLabel = `Open the ${side} of pair ${number}`;
    const opener = isUnpool(pair[side]) ? "" : button("Open", () => open(pair, side), { className: "link", ariaLabel });
    return [paragraph(`${word} ${describedLayer(pair[side])}. `, opener), ...pair[side].notes.map(soft)];
  });
  const details = pair.causes.map(({ detail }) => paragraph(detail));
  const body = folded(title, ...details, ...pair.notes.map(soft), ...sideViews);
  return element("li", { className: pair.exact ? "" : "faulty" }, body);
}

// `open` takes a pair, and "source" or "port". The first pair that is not exact is unfolded.
export function diffView({ summary, pairs, unpaired, skipped }, open) {
  const list = listView(pairs.map((pair, at) => pairView(pair, at + 1, open)));
  list.querySelector(".faulty > details")?.setAttribute("open", "");
  return [
    element("p", { id: "verdict", role: "status" }, bold(summary)),
    list,
    ...unpaired.map((layer) => unjudgedView("Unpaired", layer)),
    ...skipped.map((layer) => unjudgedView("Skipped", layer)),
  ];
}

function changeView({ name, causes, operators, former_operator_count: former, uses_floats: usesFloats, exact, notes }) {
  const cost = `It had ${counted(former, "operator")}, and now has ${costOf(operators.length, usesFloats)}.`;
  const title = element("span", {}, bold(exact ? "Now exact" : "Closer"), `${causeNames(causes)}: ${name}. ${[cost, ...notes].join(" ")}`);
  return element("li", {}, folded(title, paragraph(operators.join(" > "))));
}

// `file` is the name of the fixed model, and `save` downloads it.
export function fixView(file, { changes, left, external_data: external }, save) {
  const rest = left.length ? `${counted(left.length, "layer")} could not be cleared` : "no fault is left";
  const leftViews = left.map((layer) => unjudgedView("Left", layer));
  if (!changes.length) return [paragraph(bold(`No layer was changed, so there is no file; ${rest}.`)), ...leftViews];
  const lead = bold(`${file} has ${counted(changes.length, "changed layer")}; ${rest}. `);
  return [
    paragraph(lead, button("Download it again", save, { className: "link" })),
    external.length > 0 && `Its weights are in other files. Put it in the port's folder, with ${external.join(", ")}.`,
    listView(changes.map(changeView)),
    ...leftViews,
  ];
}
