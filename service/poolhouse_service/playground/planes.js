// Seeded planes of input: noise, or cells whose result lies at a step, where runtimes round apart.

import { byLetter, cellsIn, range, sidesOf, spatial, within } from "./axes.js";

export function seeded() {
  let seed = 1;
  return () => (seed = (seed * 48271) % 2147483647) / 2147483647;
}

const between = (random, low, high) => low + Math.floor(random() * (high - low + 1));

// Wider integers get the range of 16 bits.
function endsOf(dtype) {
  const count = dtype.endsWith("int8") ? 2 ** 8 : 2 ** 16;
  return dtype.startsWith("u") ? [0, count - 1] : [-count / 2, count / 2 - 1];
}

// One window's cells as offsets in its plane, and its divisor. `outputs` has the output's sizes by letter.
function someWindow(params, sides, outputs, random) {
  let [cells, padded] = [[0], 1];
  spatial(params.data_format).forEach((letter, axis) => {
    const [side, count] = [sides[axis], outputs[letter]];
    const at = between(random, 0, count - 1);
    const [before, after] = params.explicit_paddings?.[axis] ?? [0, 0];
    const taps = params.output_size
      ? range(Math.floor((at * side) / count), Math.ceil(((at + 1) * side) / count))
      : range(0, params.ksize[axis]).map((tap) => at * params.strides[axis] + tap * params.dilations[axis] - before);
    const inside = taps.filter((tap) => tap >= 0 && tap < side);
    cells = cells.flatMap((offset) => inside.map((tap) => offset * side + tap));
    padded *= taps.filter((tap) => tap < side + after).length;
  });
  return { cells, divisor: params.divisor_override ?? (params.count_include_pad ? padded : cells.length) };
}

// A sum of `count` stored values that is next to a tie. Of `tries` ties, it takes the one nearest to a whole sum.
function sumAtTie(params, dtype, count, divisor, tries, random) {
  const { input_scale = 1, input_zero_point = 0, output_scale = input_scale, output_zero_point = 0 } = params;
  const [step, zero] = [(output_scale * divisor) / input_scale, count * input_zero_point];
  const [least, most] = endsOf(dtype).map((end) => end * count);
  const [low, high] = endsOf(params.output_dtype).map((end) =>
    Math.floor(within(end - output_zero_point, (least - zero) / step, (most - zero) / step)),
  );
  const distance = (tie) => Math.abs(tie - Math.round(tie));
  const someTie = () => (between(random, low - 1, high) + 0.5) * step + zero;
  let tie = someTie();
  for (let tried = 1; tried < tries; tried++) {
    const other = someTie();
    if (distance(other) < distance(tie)) tie = other;
  }
  return within(tries > 1 ? Math.round(tie) : Math.floor(tie) + between(random, -1, 2), least, most);
}

// The cells start level, and the two halves of the window move apart. Most move alike, as the rounding errors of a sum
// of floats add up where its terms repeat.
function spread(plane, cells, sum, [low, high], random) {
  const level = Math.floor(sum / cells.length);
  cells.forEach((cell, at) => (plane[cell] = level + (at < sum - level * cells.length)));
  const room = Math.max(Math.min(level - low, high - 1 - level), 0);
  const [half, usual, strays] = [cells.length >> 1, between(random, -room, room), random() ** 3];
  for (const at of range(0, half)) {
    const move = random() < strays ? between(random, -room, room) : usual;
    plane[cells[at]] += move;
    plane[cells[at + half]] -= move;
  }
}

// `layer` is the answer of `/shape` for this input. With no `tries`, the plane is noise.
export function planeOf({ params, shape: outputShape }, { shape, dtype }, tries, random) {
  const sides = sidesOf(params.data_format, shape);
  const noise = (low, high) => Array.from({ length: cellsIn(sides) }, () => between(random, low, high));
  if (dtype.includes("float")) return noise(-128, 127).map((value) => value / 4);
  const [low, high] = endsOf(dtype);
  const slidesOverChannels = params.ksize?.length === shape.length && shape.length > sides.length;
  if (!tries || slidesOverChannels) return noise(low, high);
  const { cells, divisor } = someWindow(params, sides, byLetter(params.output_format, outputShape), random);
  if (!cells.length) return noise(low, high);
  if (["max", "min"].includes(params.op)) {
    const extreme = sumAtTie(params, dtype, 1, 1, tries, random);
    return (params.op === "max" ? noise(low, extreme) : noise(extreme, high)).with(cells[0], extreme);
  }
  const plane = noise(low, high);
  const sum = sumAtTie(params, dtype, cells.length, params.op === "avg" ? divisor : 1, tries, random);
  spread(plane, cells, sum, [low, high], random);
  return plane;
}
