// The faults in the registry's files, and trouble in reaching the server.

import { byId, el, put } from "./dom.js";
import { counted, joined } from "./format.js";

export function drawProblems(problems) {
  const box = byId("problems");
  const errors = problems.filter((problem) => !problem.warning);
  const warnings = problems.filter((problem) => problem.warning);
  const counts = joined(errors.length && counted(errors.length, "error"), warnings.length && counted(warnings.length, "warning"));
  Object.assign(box, { hidden: !problems.length, open: errors.length > 0, className: errors.length ? "" : "mild" });
  put(box.querySelector("summary"), `${counts} in the registry`);
  put(box.querySelector("ul"), [...errors, ...warnings].map(item));
}

function item({ file, line, message, warning }) {
  const place = [file?.split(/[\\/]/).slice(-2).join("/"), line].filter(Boolean).join(":");
  return el("li", {}, place && el("code", { title: file }, place), ` ${warning ? "warning: " : ""}${message}`);
}

export function drawTrouble(text) {
  Object.assign(byId("trouble"), { hidden: !text, textContent: text });
}
