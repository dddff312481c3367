// A problem that lies off the screen is repeated at its top, as a button that leads there.

import { $ } from "./dom.js";

const isSeen = new Map();

function update() {
  const seen = [...isSeen.keys()].filter((problem) => isSeen.get(problem)).map((problem) => problem.textContent);
  const isMissed = (problem) => problem.checkVisibility() && !seen.includes(problem.textContent);
  const problem = [...isSeen.keys()].findLast((one) => isSeen.get(one) === false && isMissed(one));
  $("offscreen").hidden = !problem;
  $("offscreen").textContent = problem ? `${problem.firstChild.textContent} Show me.` : "";
  $("offscreen").onclick = () => problem.scrollIntoView({ block: "center" });
}

const observer = new IntersectionObserver(
  (entries) => {
    for (const { target, intersectionRatio } of entries)
      if (isSeen.has(target)) isSeen.set(target, intersectionRatio >= 0.5);
    update();
  },
  { threshold: 0.5 },
);

export function watch(problem) {
  forget(problem);
  isSeen.set(problem, null);
  observer.observe(problem);
}

export function forget(problem) {
  observer.unobserve(problem);
  isSeen.delete(problem);
  update();
}

addEventListener("toggle", update, true);
