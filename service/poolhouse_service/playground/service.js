// The calls to the service, in JSON that keeps every digit: an integer past 2^53 is a BigInt.

import { $ } from "./dom.js";

// Something that the user must change.
export class Refusal extends Error {
  constructor(parameter, detail) {
    super(detail);
    this.parameter = parameter;
  }
}

// Something that may work on another try.
export class Failure extends Error {}

export const fromJson = (text) =>
  JSON.parse(text, (_, value, context) =>
    typeof value === "number" && Math.abs(value) > Number.MAX_SAFE_INTEGER && /^-?\d+$/.test(context.source)
      ? BigInt(context.source)
      : value,
  );

export const toJson = (given) =>
  JSON.stringify(given, (_, value) =>
    typeof value === "bigint" ? JSON.rawJSON(String(value)) : Object.is(value, -0) ? JSON.rawJSON("-0.0") : value,
  );

export const needsKey = () => !$("key").closest("label").hidden;

function authorization() {
  const key = $("key").value.trim();
  if (/[^ -~]/.test(key)) throw new Refusal("Authorization", "An API key has only ASCII characters.");
  return key ? { Authorization: `Bearer ${key}` } : {};
}

async function problemOf(reply) {
  if (reply.status === 401) {
    const detail = $("key").value.trim() ? "The service does not know this key." : "This service needs an API key.";
    return new Refusal("Authorization", detail);
  }
  const { parameter, detail } = (await reply.json().catch(() => null)) ?? {};
  if (parameter && reply.status < 500 && reply.status !== 408) return new Refusal(parameter, detail);
  return new Failure(parameter ? detail : `The service, or a proxy before it, answered with status ${reply.status}.`);
}

async function answerOf(route, options, form = "application/json") {
  try {
    const reply = await fetch(route, { ...options, headers: { ...options.headers, Accept: form } });
    if (!reply.ok) throw await problemOf(reply);
    if (reply.headers.get("Content-Type")?.split(";")[0] !== form)
      throw new Failure("Something other than the service answered, such as a proxy's page.");
    return form === "application/json" ? fromJson(await reply.text()) : await reply.blob();
  } catch (error) {
    throw error instanceof Refusal || error instanceof Failure ? error : new Failure("The service did not answer.");
  }
}

export const get = (route) => answerOf(route, {});

// `body` is a file or a form of files, or else goes as JSON. The browser states a form's type, with its boundary.
export async function post(route, body, signal, form) {
  const [isFile, isForm] = [body instanceof Blob, body instanceof FormData];
  const type = isForm ? {} : { "Content-Type": isFile ? "application/octet-stream" : "application/json" };
  const headers = { ...type, ...authorization() };
  return answerOf(route, { method: "POST", headers, body: isFile || isForm ? body : toJson(body), signal }, form);
}
