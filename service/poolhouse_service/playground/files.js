// Takes the files that are chosen or dropped: an image for the form, or models.

import { $ } from "./dom.js";
import { addModels, dropRefusedModel, isModel } from "./models.js";
import { opening } from "./sources.js";

// New files end the problems of those before them.
function useFiles(files) {
  opening.dismiss();
  dropRefusedModel();
  if (files.length <= 2 && files.every(isModel)) addModels(files);
  else opening.run(files);
}

$("file").addEventListener("change", ({ target }) => {
  if (target.files.length) useFiles([...target.files]);
  target.value = ""; // so that the same file can be chosen again
});
addEventListener("dragover", (event) => event.preventDefault());
addEventListener("drop", (event) => {
  if (!event.dataTransfer.files.length) return;
  event.preventDefault();
  useFiles([...event.dataTransfer.files]);
});
