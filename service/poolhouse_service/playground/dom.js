// Making elements. All text goes in as text, never as markup.

export const $ = (id) => document.getElementById(id);

// A child that is false, null or empty is left out.
export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter(Boolean));
  return made;
}

export const paragraph = (...children) => element("p", {}, ...children);
export const bold = (text) => element("b", {}, text);
export const soft = (text) => element("p", { className: "soft" }, text);
export const button = (text, onclick, more = {}) => element("button", { type: "button", onclick, ...more }, text);
export const folded = (summary, ...children) => element("details", {}, element("summary", {}, summary), ...children);
export const sizes = (shape) => shape.map((size) => size ?? "?").join("×");

export function download(blob, name) {
  const href = URL.createObjectURL(blob);
  element("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

// Without a secure origin there is no clipboard, so the text is left selected.
export async function copy(code, status) {
  try {
    await navigator.clipboard.writeText(code.textContent);
    status.textContent = "Copied.";
  } catch {
    getSelection().selectAllChildren(code);
    status.textContent = "Selected: press Ctrl-C.";
  }
}
