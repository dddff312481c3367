// A small input for a layer: if runtimes differ on the layer, one that shows it.

import { byLetter, cellsIn, planesIn, range, spatial } from "./axes.js";
import { comparisonOf, isRefusalOfLayer, markedCells } from "./comparison.js";
import { MOST_CELLS } from "./pastes.js";
import { planeOf, seeded } from "./planes.js";
import { paramsOf, runtimeParams } from "./request.js";
import { post, toJson } from "./service.js";

const SMALL_SIDE = 8;
const LANES = 16;
const UNKNOWN_CHANNELS = 25;
const MOST_OUTPUTS = 200_000;
// The cells that each round of the search may try.
const ROUNDS = [13, 16, 18, 19, 20, 20, 20, 20, 20, 20].map((power) => 2 ** power);
// Planes take turns at these: noise, the sums around any tie, and the ties that floats may cross.
const TRIES = [0, 1, 4, 16, 1, 64, 256];

// One plane. A side loses whole strides, so that its borders stay as they are; adaptive windows need all of it.
// A side that the layer leaves open has another size in each `round`.
function planeShape({ data_format: letters, output_size, ksize, strides, dilations }, shape, round) {
  const named = (list) => byLetter(list?.length === letters.length ? letters : spatial(letters), list ?? []);
  const [windows, steps, gaps] = [ksize, strides, dilations].map(named);
  const sizes = [...letters].map((letter, axis) => {
    const [span, step] = [((windows[letter] ?? 1) - 1) * (gaps[letter] ?? 1) + 1, steps[letter] ?? 1];
    if ("NC".includes(letter)) return span;
    if (output_size) return shape[axis] ?? (named(output_size)[letter] ?? 1) * (SMALL_SIDE - (round % 3));
    const least = Math.max(span + step, SMALL_SIDE - step);
    if (!shape[axis]) return round % 3 === 2 ? span : least + 1 + ((round - Math.floor(round / 3)) % step);
    return shape[axis] <= least ? shape[axis] : least + ((shape[axis] - least) % step);
  });
  const longest = Math.floor(MOST_CELLS ** (1 / spatial(letters).length));
  return output_size && cellsIn(sizes) > MOST_CELLS ? sizes.map((size) => Math.min(size, longest)) : sizes;
}

const resized = (letters, shape, sizes) => shape.map((size, axis) => Math.max(sizes[letters[axis]] ?? 1, size));

// Channels in whole vectors may round unlike the rest, so an image keeps both kinds. Indices may count images and channels.
function imageShape({ data_format: letters, return_indices }, shape, plane) {
  const { N, C } = byLetter(letters, shape);
  const channels = C ?? UNKNOWN_CHANNELS;
  const wanted = return_indices
    ? [{ N: channels > 1 ? 1 : Math.min(N ?? 1, 2), C: Math.min(channels, 2) }]
    : [Math.min(channels, LANES + (channels % LANES)), Math.min(channels, 2)].map((count) => ({ C: count }));
  return wanted.map((sizes) => resized(letters, plane, sizes)).find((one) => cellsIn(one) <= MOST_CELLS) ?? plane;
}

// `planes` has the channels of each image in turn.
function tensorOf(planes, shape, letters, dtype) {
  const [size, lanes] = [planes[0].length, letters.endsWith("C") ? shape.at(-1) : 1];
  const data = Array(planes.length * size);
  planes.forEach((plane, at) => {
    const start = (at - (at % lanes)) * size + (at % lanes);
    plane.forEach((value, cell) => (data[start + cell * lanes] = value));
  });
  return { shape, dtype, data };
}

// One plane is written as rows, and several in brackets.
function gridText({ shape, data }, letters) {
  const parts = (list, size) => range(0, list.length / size).map((at) => list.slice(at * size, (at + 1) * size));
  const { H = 1, W } = byLetter(letters, shape);
  if (data.length > H * W) return toJson(shape.reduceRight(parts, data)[0]).replaceAll("]],", "]],\n");
  const rows = parts(data, W).map((row) => row.join(" "));
  return rows.join("\n");
}

class Search {
  #random = seeded();

  constructor(state, rivals, signal) {
    Object.assign(this, { state, rivals, signal, letters: state.data_format, params: paramsOf(state) });
  }

  layerFor(shape) {
    return post("shape", { ...this.params, input: { shape, dtype: this.state.dtype } }, this.signal);
  }

  planes(layer, shape) {
    const input = { shape, dtype: this.state.dtype };
    const plane = (at) => planeOf(layer, input, TRIES[at % TRIES.length], this.#random);
    return range(0, planesIn(this.letters, shape)).map(plane);
  }

  // The sample, with the marked cells of each rival that has any.
  async tried(planes, shape) {
    const { state, rivals, letters, params, signal } = this;
    const input = tensorOf(planes, shape, letters, state.dtype);
    if (!rivals.length) return { input, marks: [] };
    const comparison = await comparisonOf({ ...params, input }, [state.dialect, ...rivals], state, signal);
    const marks = rivals.map((name) => [name, markedCells(comparison, name)]);
    return { input, marks: marks.filter(([, cells]) => cells.length) };
  }

  // The image on which most rivals differ; or one plane of it, if the same rivals differ on that alone.
  async round(budget, plane, image) {
    const layer = await this.layerFor(image);
    const most = Math.min(budget / cellsIn(image), MOST_OUTPUTS / cellsIn(layer.shape) / (this.rivals.length + 1));
    const isBatched = this.letters.startsWith("N") && !layer.params.return_indices;
    const batch = isBatched ? image.with(0, Math.max(Math.floor(most), 1)) : image;
    const planes = this.planes(layer, batch);
    const { input, marks } = await this.tried(planes, batch);
    if (!marks.length) return null;
    if (!isBatched) return { input, marks };
    const [channels, rivalsIn] = [planesIn(this.letters, image), planes.map(() => new Set())];
    for (const [name, cells] of marks)
      for (const { N, C = 0 } of cells.map((cell) => byLetter(layer.params.output_format, cell)))
        rivalsIn[N * channels + C].add(name);
    const best = rivalsIn.reduce((most, names, at) => (names.size > rivalsIn[most].size ? at : most), 0);
    if (planesIn(this.letters, plane) === 1) {
      const alone = await this.tried([planes[best]], plane);
      if (String(alone.marks.map(([name]) => name)) === String([...rivalsIn[best]])) return alone;
    }
    const first = best - (best % channels);
    return this.tried(planes.slice(first, first + channels), image);
  }
}

// Inside a model, onnxruntime may run an int8 layer that was ported to it as uint8. An audit tries both ways.
function settingsFor({ dtype, dialect }, rivals) {
  const isPorted = runtimeParams(dialect).dialect !== "onnx" && rivals.includes("onnx/fused");
  return isPorted && dtype === "int8" ? [{}, { as_uint8: "true" }] : [{}];
}

// Gives the `changes` to the state, and `marks`: for each of `rivals` that differs on the grid, its name and its marked
// cells. It gives null if the windows do not fit in a grid. `params` are the resolved ones.
export async function sampleOf(state, params, shape, rivals, signal) {
  const first = planeShape(params, shape, 0);
  if (cellsIn(first) > MOST_CELLS) return null;
  const result = ({ input, marks }, settings) => ({
    changes: { ...settings, grid: gridText(input, state.data_format) },
    marks,
  });
  const searches = settingsFor(state, rivals).map((one) => [new Search({ ...state, ...one }, rivals, signal), one]);
  for (const [round, budget] of rivals.length ? ROUNDS.entries() : [])
    for (const [search, settings] of searches) {
      const plane = planeShape(params, shape, round);
      // The layer may refuse a size that it leaves open, and the service a large batch.
      const sample = await search
        .round(budget, plane, imageShape(params, shape, plane))
        .catch((error) => (isRefusalOfLayer(error) ? null : Promise.reject(error)));
      if (sample) return result(sample, settings);
    }
  const [[search]] = searches;
  const planes = search.planes(await search.layerFor(first), first);
  return result(await search.tried(planes, first));
}
