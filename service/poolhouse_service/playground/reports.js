// The service's answers, in words.

import { cellsIn } from "./axes.js";
import { bold, button, copy, element, folded, paragraph, sizes, soft } from "./dom.js";
import { brief, exact } from "./tensors.js";

const causesView = (causes) => causes.map(({ cause, detail }) => folded(`cause: ${cause}`, paragraph(detail)));
export const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;
export const isUnpool = ({ operation }) => operation === "unpool";
export const ONLY_POOLING = "This page runs only pooling.";
export const costOf = (count, usesFloats) =>
  `${counted(count, "operator")}, ${usesFloats ? "with" : "without"} float arithmetic`;

function verdictOf({ shape, differences, max_difference: largest, causes }) {
  if (differences === null) return `it gives another shape, ${sizes(shape)}`;
  const size = largest === "NaN" ? "with a NaN on one side" : `by at most ${brief(largest)}`;
  if (differences) return `${differences} of ${cellsIn(shape)} differ, ${size}`;
  return causes.length ? `equal values, but it differs in ${causes.at(-1).cause}` : "no difference";
}

export function cardView({ dialects, outputs, reference }, name, view = "Empty") {
  const { refused, dtype, causes } = dialects[name];
  const card = (...parts) => element("article", { id: `answer-${name}` }, element("h3", {}, name), ...parts);
  if (refused) return card(soft(`Refuses: ${refused}`));
  const verdict = name === reference ? "the reference" : verdictOf(dialects[name]);
  return card(view, soft(`${dtype}; ${verdict}`), ...causesView(causes), ...outputs[name].notes.map(soft));
}

export function summaryView({ groups, reference }) {
  const alike = groups.filter((names) => names.length > 1).map((names) => names.join(" = "));
  const agreeing = alike.length ? `${alike.join("; ")}. ` : groups.length > 1 ? "No two runtimes agree. " : "";
  const text = `${agreeing}Marked cells differ from ${reference}. Choose a cell; arrow keys move between cells.`;
  return element("p", { id: "summary", role: "status" }, text);
}

export function stepsView({ dialect, dtype, index, counts, steps, source_index }) {
  const kinds = Object.entries(counts).filter(([, count]) => count);
  const lines = steps.map(({ step, detail, value }) => {
    const outcome = value === null ? [] : [" → ", bold(exact(value, step === "result" && dtype))];
    return element("li", {}, `${step}: ${detail}`, ...outcome);
  });
  return element(
    "div",
    { id: "steps" },
    element("h3", {}, `${dialect}, output [${index.join(", ")}]`),
    paragraph(`Cells: ${kinds.map(([kind, count]) => `${count} ${kind}`).join(", ")}`),
    element("ol", {}, ...lines),
    source_index !== undefined && paragraph(`Its index is ${source_index}.`),
  );
}

// `apply` takes the parameters that reproduce a slip, and `show` the index of a cell.
export function diagnosisView(own, { dialects, runtimes, slips, pattern, notes }, apply, show) {
  if (runtimes.includes(own)) return [paragraph(bold(`It matches ${runtimes.join(", ")}.`)), ...notes.map(soft)];
  const { first_difference: first, causes } = dialects[own];
  const slipView = ({ dialect, cause, detail, change }, at) =>
    paragraph(
      bold(`${at ? "Or" : "Cause"}: ${cause}${dialect === own ? "" : `, in ${dialect}`}. `),
      `As if ${detail}. `,
      Object.keys(change).length > 0 && button("Try it in the form", () => apply({ ...change, dialect })),
    );
  return [
    paragraph(
      `${own}, against your output: ${verdictOf(dialects[own])}. `,
      first && button("Explain the first", () => show(first)),
    ),
    runtimes.length > 0 && paragraph(bold(`It is the output of ${runtimes.join(", ")}.`)),
    ...slips.slice(0, 3).map(slipView),
    ...(slips.length || pattern.length ? [] : causes).map(({ cause, detail }) => `Cause: ${cause}. ${detail}`),
    pattern.length > 0 && paragraph(bold("No known fault gives it. These clues may help you find it: "), pattern.join(" ")),
    ...notes.map(soft),
  ];
}

function formView(lead, { operator_count, uses_floats, reasons, snippet }, label, notes = []) {
  const [code, status] = [element("pre", { tabIndex: 0 }, snippet), element("span", { role: "status" })];
  const copying = button(label, () => copy(code, status));
  const cost = costOf(operator_count, uses_floats);
  const summary = paragraph(...lead, `: ${cost}. `, reasons.join(" "));
  return [summary, ...notes.map(soft), code, paragraph(copying, " ", status)];
}

// The plain operator comes first, where it is cheaper than the exact form.
export function translationView({ shape, dtype }, translation) {
  const { to, exact: isExact, notes, plain } = translation;
  const lead = [bold(`${isExact ? "Exact" : "Not exact"} in ${to}`), `, for ${dtype} ${sizes(shape)}`];
  return [
    ...(plain ? formView([bold(`The plain operator of ${to}`)], plain, "Copy the plain operator") : []),
    ...formView(lead, translation, "Copy the translation", notes),
  ];
}

// The verdict on a runtime in an audit, or on a pair in a diff.
export function changeOf({ refused, exact: isExact, max_difference: largest, differing, causes }) {
  if (refused) return `refuses it: ${refused}`;
  if (isExact) return "exact";
  const verb = differing === null && causes.every(({ cause }) => cause === "unproven") ? "may differ" : "differs";
  if (!largest) return verb;
  const share = differing < 1e-4 ? "on rare inputs" : `in ${Number((100 * differing).toPrecision(3))}% of cells`;
  return `${verb} by up to ${brief(largest)}${differing === null ? "" : `, ${share}`}`;
}

export function describedLayer(layer) {
  const { name, operator, input, output, params } = layer;
  const window = params.output_size ? `to ${sizes([params.output_size].flat())}` : sizes([params.ksize].flat());
  const given = `${input.dtype} ${sizes(input.shape)}`;
  if (isUnpool(layer)) return `${name}: ${operator}, the unpool of a max ${window}, ${given} to ${sizes(output.shape)}`;
  return `${name}: ${operator} ${window}, ${given}`;
}

// Runtimes with one verdict share a line. `open` takes a layer, and the runtime to translate it to, if any.
function layerView(layer, number, open) {
  const { targets, notes, fault } = layer;
  const wordsOf = (to) => [changeOf(targets[to]), ...(targets[to].causes ?? []).map(({ cause }) => cause)].join();
  const lines = [...Map.groupBy(Object.keys(targets), wordsOf).values()].map((names) => {
    const target = targets[names[0]];
    const fix = (to) => button(to, () => open(layer, to), { className: "link", ariaLabel: `Layer ${number} in ${to}` });
    const links = names.flatMap((to) => [", ", isUnpool(layer) ? to : fix(to)]).slice(1);
    return element("li", {}, ...links, `: ${changeOf(target)}`, ...causesView(target.causes ?? []));
  });
  const inexact = Object.values(targets).filter((target) => target.exact === false);
  const changed = inexact.filter((target) => !changeOf(target).startsWith("may")).length;
  const verdicts = [
    fault && (isUnpool(layer) ? "It does not suit its max" : `Its own runtime, ${fault.runtime}, departs from its graph`),
    changed > 0 && `It changes in ${counted(changed, "runtime")}`,
    inexact.length > changed && `It may change in ${counted(inexact.length - changed, changed ? "other" : "runtime")}`,
  ];
  const verdict = verdicts.filter(Boolean).join(". ") || "It is exact wherever it is taken";
  const summary = `${number}. ${describedLayer(layer)}. ${verdict}.`;
  const opener = button("Open", () => open(layer), { ariaLabel: `Open layer ${number}`, disabled: isUnpool(layer) });
  const remarks = isUnpool(layer) ? [...notes, ONLY_POOLING] : notes;
  return element("li", {}, opener, folded(summary, element("ul", {}, ...lines), ...remarks.map(soft)));
}

// What the sample of an opened layer shows. `changed` are the runtimes that the audit does not call exact.
export function sampleView(changed, shown) {
  const missing = changed.filter((name) => !shown.includes(name)).join(", ");
  if (!shown.length) return missing && `No sample was found that differs in ${missing}. The audit's verdict stands.`;
  const rest = missing && ` For ${missing}, choose the runtime's name in the audit.`;
  return `It differs in ${shown.join(", ")}.${rest}`;
}

export function auditView(file, { layers, skipped }, open) {
  const rows = layers.map((layer, at) => layerView(layer, at + 1, open));
  rows[0]?.querySelector("details").setAttribute("open", "");
  const hint = layers.length
    ? " Open one to see it on a sample. A runtime's name opens it on a sample for that runtime, with its translation."
    : "";
  const left = skipped.length ? `, and ${skipped.length} skipped` : "";
  const unpools = layers.filter(isUnpool).length;
  const more = unpools ? ` and ${counted(unpools, "unpool")}` : "";
  return [
    `${file} has ${counted(layers.length - unpools, "pooling layer")}${more}${left}.${hint}`,
    element("ol", { className: "layers" }, ...rows),
    ...skipped.map(({ name, operator, reason }) => soft(`Skipped ${name} (${operator}): ${reason}`)),
  ];
}
