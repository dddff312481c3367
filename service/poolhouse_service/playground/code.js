// A request as code that runs, and prints its result.

import { needsKey, toJson } from "./service.js";

const EXPORT = "export POOLHOUSE_API_KEY with your key first";
const quoted = (text) => `'${text.replaceAll("'", "'\\''")}'`;

// The body goes by standard input, as an image is too long for an argument.
export function asCurl(request) {
  const key = needsKey() ? ` -H "Authorization: Bearer \${POOLHOUSE_API_KEY:?${EXPORT}}"` : "";
  const command = `curl -sS ${quoted(new URL("pool", location).href)}${key} -H 'Content-Type: application/json'`;
  return `${command} -w '\\n' -d @- <<'JSON'\n${toJson(request)}\nJSON\n`;
}

function literal(value) {
  if (Array.isArray(value)) return `[${value.map(literal).join(", ")}]`;
  return { true: "True", false: "False", null: "None" }[toJson(value)] ?? toJson(value);
}

export function asPython({ input, ...params }) {
  const data = input.data.map((value) => (typeof value === "string" ? `float("${value}")` : toJson(value)));
  const keywords = Object.entries(params).filter(([, value]) => value !== undefined);
  return [
    "# This needs the client. In a clone of poolhouse, run: pip install ./clients/python",
    ...(needsKey() ? [`# In your shell, ${EXPORT}.`] : []),
    ...(input.dtype === "bfloat16" ? ["import ml_dtypes"] : []),
    "import numpy as np",
    "from poolhouse_client import Client",
    "",
    `x = np.array([${data.join(", ")}], ${literal(input.dtype)}).reshape(${input.shape.join(", ")})`,
    `with Client(${literal(new URL(".", location).href)}) as client:`,
    `    y = client.pool(x, ${keywords.map(([name, value]) => `${name}=${literal(value)}`).join(", ")})`,
    "print(y)\n",
  ].join("\n");
}
