// The form as a request, the request as code, and the calls to the service.

export class Refusal extends Error {
  constructor(parameter, detail) {
    super(detail);
    this.parameter = parameter;
  }
}

const WORDS = { nan: "NaN", inf: "Infinity", infinity: "Infinity", "-inf": "-Infinity", "-infinity": "-Infinity" };
const MOST_CELLS = 1024;
const LONGEST_SIDE = 96;

export function gridTensor(text, dtype) {
  const lines = text
    .replace(/\]\s*,?/g, "\n")
    .replaceAll("[", "")
    .replaceAll("\u2212", "-")
    .split("\n");
  const rows = lines.map((line) => line.split(/[\s,;]+/).filter(Boolean)).filter((row) => row.length);
  if (!rows.length) throw new Refusal("input", "Type a grid of numbers, a row per line.");
  const uneven = rows.findIndex((row) => row.length !== rows[0].length);
  if (uneven > 0)
    throw new Refusal("input", `Row ${uneven + 1} has ${rows[uneven].length} values, and row 1 has ${rows[0].length}.`);
  if (rows.length * rows[0].length > MOST_CELLS)
    throw new Refusal("input", `The grid may have ${MOST_CELLS} cells at most.`);
  const data = rows.flat().map((word) => {
    if (Object.hasOwn(WORDS, word.toLowerCase())) return WORDS[word.toLowerCase()];
    if (!Number.isFinite(Number(word))) throw new Refusal("input", `"${word}" in the grid is not a number.`);
    if (dtype === "int64" && Math.abs(word) > Number.MAX_SAFE_INTEGER)
      throw new Refusal("input", `${word} is too large for a browser to keep exact.`);
    return Number(word);
  });
  return { shape: [1, rows.length, rows[0].length, 1], dtype, data };
}

export async function imageTensor(file) {
  const bitmap = await createImageBitmap(file).catch(() => {
    throw new Refusal("image", `The browser cannot read ${file.name} as an image.`);
  });
  const shrink = Math.min(1, LONGEST_SIDE / Math.max(bitmap.width, bitmap.height));
  const [height, width] = [bitmap.height, bitmap.width].map((side) => Math.max(1, Math.round(side * shrink)));
  const context = new OffscreenCanvas(width, height).getContext("2d");
  context.drawImage(bitmap, 0, 0, width, height);
  const data = [...context.getImageData(0, 0, width, height).data].filter((_, at) => at % 4 < 3);
  return { shape: [1, height, width, 3], dtype: "uint8", data };
}

function valueOf(text) {
  const scalar = (word) =>
    word === "true"
      ? true
      : word === "false"
        ? false
        : word.trim() && Number.isFinite(Number(word))
          ? Number(word)
          : word;
  const items = text.split(",").map((item) => (item.includes(":") ? item.split(":").map(scalar) : scalar(item)));
  return items.length > 1 || text.includes(":") ? items : items[0];
}

export function paramsOf(form) {
  const given = [...new FormData(form)].filter(([, text]) => text.trim());
  return { ...Object.fromEntries(given.map(([name, text]) => [name, valueOf(text.trim())])), data_format: "NHWC" };
}

export async function post(route, body) {
  const key = document.getElementById("key").value.trim();
  const headers = { "Content-Type": "application/json", ...(key && { Authorization: `Bearer ${key}` }) };
  const reply = await fetch(route, { method: "POST", headers, body: JSON.stringify(body) });
  const answer = await reply.json();
  if (!reply.ok) throw new Refusal(answer.parameter, answer.detail);
  return answer;
}

const quoted = (text) => `'${text.replaceAll("'", "'\\''")}'`;

export function asCurl(request) {
  const key = document.getElementById("key").value ? ' -H "Authorization: Bearer $POOLHOUSE_API_KEY"' : "";
  return `curl ${quoted(new URL("pool", location).href)}${key} -H 'Content-Type: application/json' \\\n  -d ${quoted(JSON.stringify(request))}`;
}

export function asPython({ input, ...params }) {
  const literal = (value) => (value === true ? "True" : value === false ? "False" : JSON.stringify(value));
  const data = input.data.map((value) => (typeof value === "string" ? `float("${value}")` : value));
  return [
    "import numpy as np",
    "from poolhouse_client import Client",
    "",
    `x = np.array([${data.join(", ")}], "${input.dtype}").reshape(${input.shape.join(", ")})`,
    `y = Client(${literal(new URL(".", location).href)}).pool(x, ${Object.entries(params)
      .map(([name, value]) => `${name}=${literal(value)}`)
      .join(", ")})`,
  ].join("\n");
}
