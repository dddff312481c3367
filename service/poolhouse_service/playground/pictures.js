// An image as the input. It is shrunk to a small PNG, which fits in the address.

import { offsetOf, spatial } from "./axes.js";
import { element } from "./dom.js";
import { Refusal } from "./service.js";

const LONGEST_SIDE = 96;

function drawn(image) {
  const shrink = Math.min(1, LONGEST_SIDE / Math.max(image.width, image.height));
  const [height, width] = [image.height, image.width].map((side) => Math.max(1, Math.round(side * shrink)));
  const context = element("canvas", { width, height }).getContext("2d");
  context.imageSmoothingQuality = "high";
  context.drawImage(image, 0, 0, width, height);
  return context;
}

export async function pictureOf(file) {
  const bitmap = await createImageBitmap(file).catch(() => {
    const models = ".tflite, .onnx, .pt2 or .keras";
    throw new Refusal("file", `The browser cannot read ${file.name} as an image, and it is no ${models} file.`);
  });
  return drawn(bitmap).canvas.toDataURL();
}

// Alpha is a fourth channel, if any pixel needs one. `dtype` is uint8, or int8 for each byte less 128.
export async function pictureTensor(picture, letters, dtype) {
  if (spatial(letters).length !== 2 || !letters.includes("C"))
    throw new Refusal("data_format", "data_format must have H, W and C for an image, and no D.");
  const image = element("img", { src: picture.startsWith("data:image/png;") ? picture : "data:," });
  await image.decode().catch(() => {
    throw new Refusal("file", "The image in this address is damaged: choose it again, or use the grid.");
  });
  const context = drawn(image);
  const { width: W, height: H, data: bytes } = context.getImageData(0, 0, context.canvas.width, context.canvas.height);
  const C = bytes.some((byte, at) => at % 4 === 3 && byte < 255) ? 4 : 3;
  const inOrder = (named) => [...letters].map((letter) => named[letter]);
  const [shape, data] = [inOrder({ N: 1, H, W, C }), Array(H * W * C)];
  bytes.forEach((byte, at) => {
    const index = { N: 0, H: Math.floor(at / 4 / W), W: Math.floor(at / 4) % W, C: at % 4 };
    if (index.C < C) data[offsetOf(shape, inOrder(index))] = dtype === "int8" ? byte - 128 : byte;
  });
  return { shape, dtype, data };
}
