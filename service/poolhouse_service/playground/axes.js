// Tensors by the letters of their axes.

export const range = (from, to) => Array.from({ length: to - from }, (_, at) => from + at);
export const within = (value, low, high) => Math.min(Math.max(value, low), high);
export const spatial = (letters) => [...letters].filter((letter) => "DHW".includes(letter));
export const offsetOf = (shape, index) => index.reduce((offset, at, axis) => offset * shape[axis] + at, 0);
export const cellsIn = (shape) => shape.reduce((cells, size) => cells * size, 1);
export const indexAt = (shape, offset) =>
  shape.map((size, axis) => Math.floor(offset / cellsIn(shape.slice(axis + 1))) % size);
export const byLetter = (letters, values) => Object.fromEntries([...letters].map((letter, at) => [letter, values[at]]));
export const sidesOf = (letters, shape) => shape.filter((_, axis) => "DHW".includes(letters[axis]));
export const planesIn = (letters, shape) => cellsIn(shape.filter((_, axis) => !"DHW".includes(letters[axis])));

// A pasted shape, with as many axes as there are letters; or null. One plane is a plane whichever way it was printed.
export function arranged(shape, letters) {
  const space = spatial(letters);
  if (shape.length === letters.length && planesIn(letters, shape) === 1) return shape;
  const sides = [...shape];
  while (sides.length > space.length && sides.includes(1)) sides.splice(sides.indexOf(1), 1);
  while (sides.length < space.length) sides.unshift(1);
  if (sides.length === space.length) return [...letters].map((letter) => byLetter(space, sides)[letter] ?? 1);
  if (shape.length === letters.length - 1 && letters.startsWith("N")) return [1, ...shape];
  return shape.length === letters.length ? shape : null;
}

// Some places on each axis, laid flat: W runs across, and the planes lie one under another.
export function sheetOf(letters, places) {
  const on = { N: [0], C: [0], D: [0], H: [0], ...byLetter(letters, places) };
  const rows = on.N.flatMap((N) => on.C.flatMap((C) => on.D.flatMap((D) => on.H.map((H) => ({ N, C, D, H })))));
  return {
    height: rows.length,
    width: on.W.length,
    startsPlane: (y) => y > 0 && y % on.H.length === 0,
    index: (y, x) => [...letters].map((letter) => (letter === "W" ? on.W[x] : rows[y][letter])),
    place(index) {
      const at = { N: 0, C: 0, D: 0, H: 0, ...byLetter(letters, index) };
      const step = (letter) => Math.max(on[letter].indexOf(at[letter]), 0);
      return [[..."NCDH"].reduce((y, letter) => y * on[letter].length + step(letter), 0), step("W")];
    },
  };
}
