// Calls every route of the service at the URL given, through the types generated into api.ts. It has no casts.
import assert from "node:assert/strict";
import createClient from "openapi-fetch";
import type { components, operations, paths } from "./api.js";

type Schemas = components["schemas"];
type Value = number | "NaN" | "Infinity" | "-Infinity";
type Element = Value | boolean;

/** The paths in T that end in `unknown`, `any` or an object without fields. */
type Untyped<T, Path extends string> = unknown extends T
  ? Path
  : T extends (infer Item)[]
    ? Untyped<Item, `${Path}[]`>
    : T extends object
      ? [T[keyof T]] extends [never]
        ? Path
        : { [Key in keyof T & string]-?: Untyped<T[Key], `${Path}.${Key}`> }[keyof T & string]
      : never;
type Bodies<Answer> = Answer extends { content: infer Content } ? Content[keyof Content] : unknown;
type Answers = { [Id in keyof operations]: Bodies<operations[Id]["responses"][keyof operations[Id]["responses"]]> };
type None<T extends never> = T;

export type EveryAnswerIsTyped = None<Untyped<Answers, "">>;
// @ts-expect-error The check finds what is untyped at any depth.
export type FindsUnknown = None<Untyped<{ a?: { b: { [name: string]: unknown } }[] }, "">>;
// @ts-expect-error
export type FindsAny = None<Untyped<{ a: string | any[] }, "">>;

/** T must be spelled out: the compiler checks the type, and the run checks the value. */
function same<T = never>(actual: NoInfer<T>, expected: NoInfer<T>): void {
  assert.deepEqual(actual, expected);
}

const called = new Set<string>();
const client = createClient<paths>({ baseUrl: process.argv[2] });
client.use({ onRequest: ({ schemaPath }) => void called.add(schemaPath) });

async function ok<T>(call: Promise<{ data?: T; error?: object }>): Promise<T> {
  const { data, error } = await call;
  assert(data !== undefined, JSON.stringify(error));
  return data;
}

const input: Schemas["Tensor"] = { shape: [1, 2, 2, 1], data: [1, 2, 3, 4] };
const max: Schemas["PoolRequest"] = { input, op: "max", ksize: 2, return_indices: true };
const tie: Schemas["PoolRequest"] = {
  input: { ...input, dtype: "uint8" },
  op: "avg",
  ksize: 2,
  dialect: "tflite",
  input_scale: 0.5,
};

const pooled = await ok(client.POST("/pool", { body: max }));
assert(typeof pooled !== "string"); // the binary forms
same<number[]>(pooled.output.shape, [1, 1, 1, 1]);
same<Element[] | undefined>(pooled.output.data, [4]);
same<Element[] | undefined>(pooled.indices?.data, [3]);

const halved = await ok(
  client.POST("/downsample", { body: { input, factors: [1, 2, 2, 1], op: "median", nodata: "NaN" } }),
);
assert(typeof halved !== "string");
same<Element[] | undefined>(halved.output.data, [2]);

const tied = { ...input, data: [5, 5, 5, 5] };
const output_gradient: Schemas["GradientTensor"] = { shape: [1, 1, 1, 1], data: [1] };
const passed = await ok(client.POST("/gradient", { body: { input: tied, output_gradient, op: "max", ksize: 2 } }));
assert(typeof passed !== "string");
same<Element[] | undefined>(passed.output.data, [1, 0, 0, 0]);

assert(pooled.indices);
const unpooled = await ok(client.POST("/unpool", { body: { input: pooled.output, indices: pooled.indices, ksize: 2 } }));
assert(typeof unpooled !== "string");
same<Element[] | undefined>(unpooled.output.data, [0, 0, 0, 4]);

const refused = await client.POST("/pool", { body: { ...max, ksize: 0 } });
same<string | undefined>(refused.error?.parameter, "ksize");

const stem: Schemas["ShapeRequest"] = {
  input: { shape: [null, 112, 112, 64] },
  op: "max",
  ksize: 3,
  strides: 2,
  padding: "SAME",
};
const shaped = await ok(client.POST("/shape", { body: stem }));
same<(number | null)[]>(shaped.shape, [null, 56, 56, 64]);
same<number[] | undefined>(shaped.params.explicit_paddings?.[0], [0, 1]);
const reshaped = await ok(client.POST("/shape", { body: { ...shaped.params, input: stem.input } }));
same<Schemas["ShapeAnswer"]>(reshaped, shaped);

const explained = await ok(client.POST("/explain", { body: { ...tie, index: 0 } }));
same<string[]>([explained.dialect, explained.dtype], ["tflite", "uint8"]);
same<number[]>(explained.index, [0, 0, 0, 0]);
same<number[]>(explained.cells[3].position, [0, 1, 1, 0]);
same<"input" | "padding" | "overhang">(explained.cells[3].kind, "input");
same<number>(explained.counts.input, 4);
same<Value | null | undefined>(explained.steps.find(({ step }) => step === "divide")?.value, 2.5);
same<number | undefined>((await ok(client.POST("/explain", { body: { ...max, index: 0 } }))).source_index, 3);

const { pytorch } = (await ok(client.POST("/compare", { body: tie }))).dialects;
assert("causes" in pytorch);
same<Value | null>(pytorch.max_difference, 1);
same<string>(pytorch.causes[0].cause, "rounding");

const expected = { shape: [1, 1, 1, 1], data: [10 / 9] };
const slipped = await ok(
  client.POST("/compare", { body: { input, op: "avg", ksize: 3, padding: "SAME", dialects: ["onnx"], expected } }),
);
same<boolean | undefined>(slipped.slips?.[0].change.count_include_pad, true);

const rescaled = await ok(
  client.POST("/compare", { body: { ...tie, dialect: "qnnpack", data_format: "NHWC", output_scale: 2 } }),
);
assert("refused" in rescaled.dialects.tflite);
same<string>(rescaled.dialects.tflite.parameter, "output_scale");

same<boolean | undefined>(slipped.runtimes?.includes("pytorch"), true);
same<string[] | undefined>(slipped.pattern, []);
same<boolean | undefined>(slipped.notes?.[0].startsWith("So few cells"), true);

const vectors = await ok(
  client.POST("/vectors", {
    body: { input: { shape: [1, 4, 4, 2], dtype: "int8" }, op: "max", ksize: 2, count: 1, seed: 7 },
  }),
);
same<number[]>(vectors.outputs.shape, [1, 1, 2, 2, 2]);
same<number>(atob(vectors.inputs.b64).length, 32);
same<boolean>(vectors.catches.includes("adaptive"), false);
same<boolean>(vectors.misses.adaptive.length > 0, true);

const translated = await ok(client.POST("/translate", { body: { ...stem, to: "pytorch" } }));
same<string>(translated.to, "pytorch");
const { pad, value } = translated.operators[1].attributes;
assert(Array.isArray(pad) && typeof pad[1] === "number" && typeof value === "string");
same<number>(pad[1], 1);
same<string>(value, "-Infinity");

const layer = { input: tied, op: "max", ksize: 2 } as const;
const shares = await ok(client.POST("/explain", { body: { ...layer, output_gradient, index: 1 } }));
same<Value | undefined>(shares.windows?.[0].share, 0);
const cases = await ok(client.POST("/vectors", { body: { ...layer, input: { shape: [1, 2, 2, 1] }, backward: true } }));
same<number[] | undefined>(cases.output_gradients?.shape.slice(1), [1, 1, 1, 1]);
const placed = { input: pooled.output, indices: pooled.indices, ksize: 2, output_shape: [2, 2] };
same<number>((await ok(client.POST("/compare", { body: placed }))).groups.length, 1);
const unpooling = await ok(client.POST("/parse", { body: { text: "nn.MaxUnpool2d(2)" } }));
same<"unpool" | undefined>(unpooling.operation, "unpool");
const ported = await ok(
  client.POST("/translate", { body: { ...unpooling.params, input: { shape: [1, 2, 4, 4] }, to: "onnx", unpool: true } }),
);
same<boolean>(ported.snippet.includes("def unpool("), true);

const text = '"tf.MaxPool"(%x) {ksize = [1, 2, 2, 1], padding = "VALID"} : (tensor<?x2x2x1xf32>) -> tensor<*xf32>';
const parsed = await ok(client.POST("/parse", { body: { text } }));
same<number | number[] | undefined>(parsed.params.ksize, [1, 2, 2, 1]);
same<(number | null)[] | undefined>(parsed.input?.shape, [null, 2, 2, 1]);
const repooled = await ok(client.POST("/pool", { body: { ...parsed.params, input } }));
assert(typeof repooled !== "string");
same<Schemas["OutputTensor"]>(repooled.output, pooled.output);

// An ONNX file of one padded 3x3 AveragePool on 1x4x10x10.
const onnx =
  "CAk6fwpACgF4EgF5GgFhIgtBdmVyYWdlUG9vbCoVCgxrZXJuZWxfc2hhcGVAA0ADoAEHKhEKBHBhZHNAAUABQAFAAaAB" +
  "BxIBZ1obCgF4EhYKFAgBEhAKAggBCgIIBAoCCAoKAggKYhsKAXkSFgoUCAESEAoCCAEKAggECgIICgoCCApCBAoAEBM=";
const audited = await ok(
  client.POST("/audit", {
    params: { query: { to: ["pytorch", "tflite/mean"] } },
    body: onnx,
    bodySerializer: (text) => new Blob([Buffer.from(text, "base64")]),
    headers: { "Content-Type": "application/octet-stream" },
  }),
);
const { targets } = audited.layers[0];
assert("exact" in targets.pytorch && "snippet" in targets.pytorch.translation && "refused" in targets["tflite/mean"]);
same<number | null>(targets.pytorch.differing, 0.36);
same<boolean>(targets.pytorch.translation.exact, true);

function asForm(models: Record<string, string>): FormData {
  const form = new FormData();
  for (const [name, text] of Object.entries(models)) form.append(name, new Blob([Buffer.from(text, "base64")]));
  return form;
}
const twoModels = { body: { source: onnx, port: onnx }, bodySerializer: asForm };
same<boolean>((await ok(client.POST("/diff", twoModels))).pairs[0].exact, true);
const fixed = await ok(client.POST("/fix", { ...twoModels, params: { query: { integer_only: true } } }));
same<[string, number]>([fixed.model, fixed.changes.length], [onnx, 0]);

const pasted = await ok(
  client.POST("/tensor", { params: { query: { dtype: "int8" } }, body: "1 2\n3 4", bodySerializer: (text) => text }),
);
same<number>(pasted.shape.length, 2);

same<"ok">((await ok(client.GET("/healthz"))).status, "ok");
same<"ready">((await ok(client.GET("/readyz"))).status, "ready");
const info = await ok(client.GET("/info"));
same<number[]>([info.limits.max_body_bytes, info.limits.max_size], [256 * 2 ** 20, 2 ** 40]);
assert(info.available_isas.includes(info.isa));
assert.match(await ok(client.GET("/metrics", { parseAs: "text" })), /poolhouse_requests_total/);

const params = { path: { model: "pool" } } as const;
same<string>((await ok(client.GET("/v2"))).version, info.version);
same<boolean>((await ok(client.GET("/v2/health/live"))).live, true);
same<boolean>((await ok(client.GET("/v2/health/ready"))).ready, true);
same<boolean>((await ok(client.GET("/v2/models/{model}/ready", { params }))).ready, true);
same<number>((await ok(client.GET("/v2/models/{model}", { params }))).inputs[0].shape[0], -1);

const inputs = [{ name: "input", shape: [1, 2, 2, 1], datatype: "FP32", data: [1, 2, 3, 4] }];
const inferred = await ok(
  client.POST("/v2/models/{model}/infer", { params, body: { id: "a", inputs, parameters: { op: "max", ksize: 2 } } }),
);
assert(typeof inferred !== "string");
same<string | undefined>(inferred.id, "a");
same<Element[]>(inferred.outputs[0].data, [4]);

console.log(JSON.stringify([...called]));
