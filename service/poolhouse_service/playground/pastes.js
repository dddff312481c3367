// Numbers as people paste them: typed in rows, copied from a spreadsheet, or printed in brackets.

import { cellsIn } from "./axes.js";
import { sizes } from "./dom.js";
import { Refusal } from "./service.js";

export const MOST_CELLS = 100_000;
export const DECIMAL = /^[+-]?((0|[1-9]\d*)(\.\d*)?|\.\d+)(e[+-]?\d+)?$/i;
const WORDS = { nan: "NaN", inf: "Infinity", infinity: "Infinity" };
const OVERFLOWS = { float16: 65520, bfloat16: 2 ** 128 - 2 ** 119, float32: 2 ** 128 - 2 ** 103, float64: Infinity };

// What NumPy, PyTorch and TensorFlow print around the brackets, and a notebook or an assignment before them.
const WRAPPING = new RegExp(
  [
    /^\s*(Out\s*\[\d+\]:|Parameter containing:|[A-Za-z_][\w ]*(\[\d*\])*\s*=)/,
    /\b(dtype|device|grad_fn|requires_grad|shape|size|quantization_scheme|scale|zero_point)=(\([^()]*\)|<[^<>]*>|'[^']*'|[\w.+-]+)/,
    /<tf\.Tensor:|\bnumpy=|\b(tf\.Tensor|(torch\.)?tensor|(np\.)?array|Array|np\.(float|u?int)\d+)\(|\)>?/,
  ]
    .map((part) => part.source)
    .join("|"),
  "g",
);

const at = (row, column) => `Row ${row + 1}, column ${column + 1}`;

export const hasFractions = (text) => /\d\.|\.\d|\de-\d|\b(nan|inf|infinity)\b/i.test(text);

// The type that a printout or a C array states. PyTorch and NumPy leave out their default types, which the digits show.
export function statedType(text) {
  const [, printer, numbers] = /\b(tensor|array)\((\[[^)=]*)/.exec(text) ?? [];
  const implied = printer && (hasFractions(numbers) ? { tensor: "float32", array: "float64" }[printer] : "int64");
  const declared =
    /\b(u?int\d+)_t\b/.exec(text)?.[1] ?? { float: "float32", double: "float64" }[/\b(float|double) /.exec(text)?.[1]];
  return /\bdtype=['"]?(?:\w+\.)?(b?float\d+|u?int\d+)/.exec(text)?.[1] ?? declared ?? implied;
}

// PyTorch has its channels first, and TensorFlow last. That matters only if there are more planes than one.
// `rank` is the layer's number of spatial axes, and a printout with too many axes for that has more.
export function statedFormat(text, rank) {
  const isFirst = /\btensor\(\[/.test(text);
  if (!isFirst && !text.includes("tf.Tensor")) return undefined;
  try {
    const { shape } = readPaste(text);
    const space = "DHW".slice(-Math.max(rank, shape.length - 2));
    const sides = shape.filter((size) => size > 1).length;
    const leads = isFirst && shape.at(-1) > 1 && cellsIn(shape.slice(0, -space.length)) > 1;
    if (sides > space.length || leads) return isFirst ? `NC${space}` : `N${space}C`;
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
  }
}

// A C array may list all its values in one pair of braces.
function declaredShape(text, shape, refuse) {
  const declared = /^[\w\s]+((?:\[\d+\])+)\s*=\s*\{/.exec(text)?.[1].match(/\d+/g).map(Number) ?? shape;
  const isFlat = shape.length === 1 && cellsIn(declared) === shape[0];
  if (!isFlat && String(declared) !== String(shape))
    refuse(`It is declared as ${sizes(declared)}, but has ${sizes(shape)} values.`);
  return declared;
}

// One separator serves the whole text, so that a decimal comma or an empty cell is never taken for one.
function rowsOf(text, refuse) {
  const separator = ["\t", ";", ","].find((one) => text.includes(one));
  const lines = text.replace(/^( *\n)+|(\n *)+$/g, "").split("\n");
  const cellsOf = (line) => (separator ? line.replace(/[;,] *$/, "").split(separator) : line.trim().split(/\s+/));
  const rows = lines.map((line) => cellsOf(line).map((cell) => cell.trim()));
  if (rows.length * rows[0].length === 1 && !rows[0][0]) refuse("Type or paste some numbers, a row per line.");
  return rows[0].length > 1 ? rows.filter((row) => row.length > 1 || row[0]) : rows;
}

// Brackets alone give the shape, as a printout wraps its lines.
function listsOf(text, refuse) {
  const bare = text
    .replace(WRAPPING, " ")
    .replace(/(\.\d*(?:e[+-]?\d+)?)f\b/gi, "$1")
    .replace(/^[\s,]+|[\s,;]+$/g, "");
  const asMatlab = /^\[[^[\]]*;[^[\]]*\]$/.test(bare) ? `[${bare.replaceAll(";", "][")}]` : bare;
  const open = [[]];
  let last = "[";
  for (const [token] of asMatlab.matchAll(/[[\]{},]|[^\s[\]{},]+/g)) {
    if ("[{".includes(token)) {
      open.push([]);
      open.at(-2).push(open.at(-1));
    } else if ("]}".includes(token)) open.length > 1 ? open.pop() : refuse("A bracket closes that was never opened.");
    else if (token !== ",") open.at(-1).push(token);
    else if ("[{,".includes(last)) open.at(-1).push("");
    if (open.length > 8) refuse("The brackets are nested too deeply.");
    last = token;
  }
  if (open.length > 1) refuse("It ends inside a bracket: is some of it missing?");
  return open[0].length === 1 ? open[0][0] : open[0];
}

function shapeAndRows(lists, refuse) {
  const [shape, rows] = [[], []];
  for (let list = lists; Array.isArray(list); list = list[0]) shape.push(list.length);
  const visit = (list, depth) => {
    const [isRow, row] = [depth === shape.length - 1, `Row ${rows.length + 1}`];
    const stray = list.find((item) => Array.isArray(item) === isRow);
    if (stray !== undefined) {
      const word = list.find((item) => !Array.isArray(item));
      refuse(
        word
          ? `${row}: "${word.slice(0, 30)}" lies outside a row's brackets.`
          : `${row} is not nested as the first is.`,
      );
    }
    if (list.length !== shape[depth] && !(isRow && list.includes(""))) {
      const what = isRow ? `has ${list.length} values, and row 1` : `starts a block of ${list.length}, and the first`;
      refuse(`${row} ${what} has ${shape[depth]}.`);
    }
    if (isRow && list.includes("")) refuse(`${at(rows.length, list.indexOf(""))} is empty.`);
    if (isRow) rows.push(list);
    else list.forEach((inner) => visit(inner, depth + 1));
  };
  if (!shape.length || shape.includes(0)) refuse("It holds no numbers.");
  visit(lists, 0);
  return { shape, rows };
}

function numberOf(word, dtype, refuse) {
  const [, sign, name] = /^([+-]?)(.*)$/s.exec(word.toLowerCase());
  const isSpecial = Object.hasOwn(WORDS, name);
  if (!isSpecial && !DECIMAL.test(word)) {
    if (word.includes(",")) refuse("has a comma: write decimals with a point, and no thousands separator");
    const isHex = /^(0x[\da-f]+|[\da-f]{2,})$/.test(name);
    refuse(isHex ? "is not a decimal number; `poolhouse compare` reads a hexadecimal dump" : "is not a number");
  }
  if (dtype in OVERFLOWS) {
    if (isSpecial) return (sign === "-" && name !== "nan" ? "-" : "") + WORDS[name];
    return Math.abs(word) < OVERFLOWS[dtype] ? Number(word) : refuse(`is too large for ${dtype}`);
  }
  const digits = /^([+-]?\d+)(\.0*)?$/.exec(word)?.[1] ?? (Number.isSafeInteger(Number(word)) ? Number(word) : null);
  if (digits === null) refuse(`is not an integer with all its digits, as dtype ${dtype} needs`);
  const [value, count] = [BigInt(digits), 2n ** BigInt(/\d+/.exec(dtype)[0])];
  const lowest = dtype.startsWith("u") ? 0n : -count / 2n;
  if (value < lowest || value >= lowest + count)
    refuse(`does not fit dtype ${dtype}, ${lowest} to ${lowest + count - 1n}`);
  return Number.isSafeInteger(Number(value)) ? Number(value) : value;
}

// `parameter` names the field, for refusals. With no `dtype`, it is the widest of the kind that the digits show.
export function readPaste(pasted, dtype, parameter) {
  const refuse = (detail) => {
    throw new Refusal(parameter, detail);
  };
  const text = pasted
    .replaceAll("\u2212", "-")
    .replace(/\r\n?/g, "\n")
    .replace(/\ufeff|"([^",;\s]*)"/g, "$1");
  if (/\.\.\.|…/.test(text))
    refuse("This print leaves values out (...). Print all of it: np.set_printoptions(threshold=10**6), or torch's.");
  if (parameter === "input" && text.includes("quantization_scheme="))
    refuse("A quantized tensor prints its real values. Paste its int_repr(), and enter its scale and zero point.");
  const { shape, rows } = shapeAndRows((/[[{]/.test(text) ? listsOf : rowsOf)(text, refuse), refuse);
  if (rows.length * rows[0].length > MOST_CELLS) refuse(`The page takes ${MOST_CELLS} cells at most.`);
  dtype ??= rows.flat().every((word) => /^[+-]?\d+$/.test(word)) ? "int64" : "float64";
  const data = rows.flatMap((row, y) =>
    row.map((word, x) => numberOf(word, dtype, (why) => refuse(`${at(y, x)}: "${word.slice(0, 30)}" ${why}.`))),
  );
  return { shape: declaredShape(text, shape, refuse), dtype, data };
}
