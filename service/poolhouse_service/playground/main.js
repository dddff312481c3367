// Keeps the page in step with the form. An answer that a later question has overtaken is dropped.

import { Refusal, asCurl, asPython, gridTensor, imageTensor, paramsOf, post } from "./request.js";
import { answerView, element, stepsView, windowView } from "./views.js";

const $ = (id) => document.getElementById(id);
const form = $("layer");
let image = null;
let request = null;
let asCode = asCurl;
let refreshes = 0;
let explanations = 0;

function showError(error) {
  form.querySelector("[aria-invalid]")?.removeAttribute("aria-invalid");
  $("error").hidden = !error;
  if (!error) return;
  $("error").textContent = error instanceof Refusal ? error.message : `The service did not answer: ${error.message}`;
  const field = form.elements.namedItem(
    { input: "grid", Authorization: "key" }[error.parameter] ?? error.parameter ?? "",
  );
  field?.setAttribute("aria-invalid", "true");
  const folded = field?.closest("details");
  if (folded) folded.open = true;
  request = null;
  explanations++;
  for (const id of ["summary", "answers", "window", "steps", "code"]) $(id).replaceChildren();
}

async function explain(body, index, cell) {
  const turn = ++explanations;
  document.querySelector(".chosen")?.classList.remove("chosen");
  cell?.classList.add("chosen");
  await new Promise((resolve) => setTimeout(resolve, 30));
  if (turn !== explanations) return;
  const explanation = await post("explain", { ...body, index }).catch(showError);
  if (turn !== explanations) return;
  $("window").replaceChildren(windowView(body.input, explanation));
  $("steps").replaceChildren(...stepsView(explanation));
}

// One dialect's answer, and a way from its values to real units.
async function answerOf(body) {
  const [{ output }, { params }] = await Promise.all([post("pool", body), post("shape", body)]);
  const real = (value) => (Number(value) - (params.output_zero_point ?? 0)) * (params.output_scale ?? 1);
  return { output, real };
}

async function gather() {
  const body = { input: image ?? gridTensor($("grid").value, $("dtype").value), ...paramsOf(form) };
  const [comparison, { params }] = await Promise.all([post("compare", body), post("shape", body)]);
  const bodyOf = (dialect) => ({ ...body, dialect, ...(params.strides && { strides: params.strides }) });
  const accepted = comparison.groups.flat();
  const answers = await Promise.all(accepted.map(async (name) => [name, await answerOf(bodyOf(name))]));
  return { body, bodyOf, comparison, answers: Object.fromEntries(answers) };
}

function show({ body, bodyOf, comparison, answers }) {
  const reference = answers[comparison.reference];
  const cards = Object.entries(comparison.dialects).map(([name, report]) => {
    const { output, real } = answers[name] ?? {};
    const differs = (at) => {
      const [a, b] = [real(output.data[at]), reference.real(reference.output.data[at])];
      const close =
        Number.isFinite(b) && (output.dtype.includes("float") || reference.output.dtype.includes("float"))
          ? 1e-5 * Math.abs(b)
          : 0;
      return report.differences > 0 && !(Object.is(a, b) || Math.abs(a - b) <= close);
    };
    const shade = (value) => real(value) / (body.input_scale ?? 1) + (body.input_zero_point ?? 0);
    return answerView(name, report, output, differs, (index, cell) => explain(bodyOf(name), index, cell), shade);
  });
  $("answers").replaceChildren(...cards);
  const alike = comparison.groups.filter((names) => names.length > 1).map((names) => names.join(" = "));
  const groups = alike.length ? alike.join("; ") : "No two dialects agree";
  const size = image ? ` The image is pooled at ${image.shape[2]}×${image.shape[1]}.` : "";
  $("summary").textContent =
    `${groups}. Marked cells differ from ${comparison.reference}; point at a cell, or tab to it.${size}`;
  request = body;
  $("code").textContent = asCode(request);
  $("copied").textContent = "";
  explain(bodyOf(comparison.reference), [0, 0, 0, 0]);
}

async function refresh() {
  const turn = ++refreshes;
  for (const field of form.querySelectorAll("[name$=_scale], [name$=_zero_point]"))
    field.disabled = $("dtype").value.includes("float");
  await new Promise((resolve) => setTimeout(resolve, 120));
  if (turn !== refreshes) return;
  const found = await gather().catch((error) => error);
  if (turn !== refreshes) return;
  showError(found instanceof Error ? found : null);
  if (!(found instanceof Error)) show(found);
}

async function useImage(file) {
  if (!file) return;
  try {
    image = await imageTensor(file);
  } catch (error) {
    return showError(error);
  }
  $("dtype").value = "uint8";
  if (form.elements.input_zero_point.value < 0) form.elements.input_zero_point.value = "0";
  refresh();
}

async function copy(format) {
  asCode = format;
  if (!request) return;
  $("code").textContent = asCode(request);
  getSelection().selectAllChildren($("code"));
  const copied = await navigator.clipboard?.writeText(asCode(request)).then(
    () => true,
    () => false,
  );
  $("copied").textContent = copied ? "Copied." : "Selected: press Ctrl-C.";
}

form.addEventListener("submit", (event) => event.preventDefault());
form.addEventListener("input", ({ target }) => {
  if (target === $("image")) return useImage(target.files[0]);
  if (target === $("grid") || target === $("dtype")) [image, $("image").value] = [null, ""];
  if (target.name === "explicit_paddings" && target.value) form.elements.padding.value = "";
  refresh();
});
addEventListener("dragover", (event) => event.preventDefault());
addEventListener("drop", (event) => {
  if (!event.dataTransfer.files.length) return;
  event.preventDefault();
  useImage(event.dataTransfer.files[0]);
});
$("copy-curl").addEventListener("click", () => copy(asCurl));
$("copy-python").addEventListener("click", () => copy(asPython));

// The choices come from the service's own schema, less those that /compare refuses because no framework has them.
const IN_NO_FRAMEWORK = ["mode", "median", "uint32", "uint64", "bool"];
const { properties } = (await (await fetch("openapi.json")).json()).components.schemas.PoolRequest;
for (const select of form.querySelectorAll("[data-choices]")) {
  const schema = properties[select.dataset.choices];
  const names = (schema.enum ?? schema.anyOf[0].enum).filter((name) => !IN_NO_FRAMEWORK.includes(name));
  select.append(...names.map((name) => element("option", {}, name)));
  select.value = select.dataset.start ?? "";
}
refresh();
