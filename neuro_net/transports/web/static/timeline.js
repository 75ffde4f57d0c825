// The list of steps. Only the rows in view exist as nodes, so its length costs little.

import { byId, el, following, put } from "./dom.js";
import { counted, dollars, duration, joined, layerName } from "./format.js";
import { icon } from "./icons.js";
import { pretty } from "./json.js";
import { now } from "./trace.js";

const ROW = 28;
const SPARE_ROWS = 6;
const list = byId("steps");
const detail = byId("detail");
let [trace, kindOf, steps, chosen, described] = [null, null, [], null, null];
const follow = following(list, () => chosen);

/** `kinds` gives the kind of the node that has a name. */
export function drawTimeline(shown, kinds) {
  const isNew = shown !== trace;
  if (isNew) chosen = null;
  [trace, kindOf, steps] = [shown, kinds, shown.steps()];
  list.firstChild.style.height = `${steps.length * ROW}px`;
  list.hidden = !steps.length;
  byId("timeline-note").hidden = steps.length > 0;
  follow(isNew);
  drawRows();
  drawDetail();
}

function drawRows() {
  const first = Math.max(0, Math.floor(list.scrollTop / ROW) - SPARE_ROWS);
  const inView = steps.slice(first, first + Math.ceil(list.clientHeight / ROW) + 2 * SPARE_ROWS);
  put(list.firstChild, inView.map((step, offset) => row(step, first + offset)));
  list.setAttribute("aria-activedescendant", inView.includes(chosen) ? "chosen-step" : "");
}

function row(step, index) {
  const kind = step.kind === "call" ? kindOf(step.name) : step.kind;
  const label = el(
    "span",
    { class: "label", style: { paddingLeft: `${Math.min(Math.max(step.depth - 1, 0), 8) * 14}px` } },
    icon(kind),
    el("b", {}, kind === "middleware" ? layerName(step.name) : step.name.slice(0, 200)),
    step.hook && el("small", {}, step.hook),
    step.outcome && step.outcome !== "passed" && el("span", { class: `badge ${step.outcome}` }, step.outcome),
  );
  const figures = [duration(step.seconds), step.usage?.total_tokens.toLocaleString("en"), dollars(step.usage?.cost)];
  const attributes = {
    id: step === chosen && "chosen-step",
    class: `step columns ${kind}`,
    role: "option",
    "aria-selected": String(step === chosen),
    "aria-posinset": index + 1,
    "aria-setsize": steps.length,
    style: { top: `${index * ROW}px` },
    // Not click, since a row may be replaced between the press and the release.
    mousedown: (event) => {
      event.preventDefault();
      list.focus();
      choose(step === chosen ? null : step);
    },
  };
  return el("div", attributes, label, el("span", { class: "track" }, bar(step)), figures.map((each) => el("span", {}, each)));
}

function bar({ kind, turn, start, seconds, isInstant }) {
  if (kind === "turn") return null;
  const whole = turn.seconds ?? now() - turn.start;
  const width = Math.min(isInstant ? 0 : (seconds ?? now() - start) / whole, 1);
  const left = Math.max(0, Math.min((start - turn.start) / whole, 1 - width));
  return el("i", { style: { left: `${left * 100}%`, width: `${width * 100}%` } });
}

function drawDetail() {
  detail.hidden = !chosen;
  const version = chosen && [chosen, chosen.seconds, chosen.output, chosen.usage];
  if (!chosen || version.every((part, index) => part === described?.[index])) return;
  described = version;
  const { name, hook, outcome, seconds, usage, instructions, args, input, output, structure, changed } = chosen;
  const tokens = usage && `${counted(usage.input_tokens, "token")} in, ${usage.output_tokens.toLocaleString("en")} out`;
  const summary = joined(hook, outcome, duration(seconds), tokens, dollars(usage?.cost), ...Object.keys(usage?.models ?? {}));
  const parts = { Instructions: instructions, Input: args ? pretty(args) : input, Output: output, Data: structure && pretty(structure), Changed: changed?.join(", ") };
  const close = el("button", { class: "quiet square", "aria-label": "Close", click: dismiss }, icon("close"));
  put(
    detail,
    el("header", {}, el("h3", {}, name.slice(0, 200)), close),
    el("p", {}, summary),
    Object.entries(parts).map(([title, text]) => text && [el("h4", {}, title), el("pre", {}, text)]),
  );
}

function dismiss() {
  choose(null);
  list.focus();
}

function choose(step) {
  chosen = step;
  drawDetail();
  const top = steps.indexOf(step) * ROW;
  if (step) list.scrollTop = Math.min(top, Math.max(list.scrollTop, top + ROW - list.clientHeight));
  drawRows();
}

list.addEventListener("keydown", (event) => {
  const [at, page] = [steps.indexOf(chosen), Math.floor(list.clientHeight / ROW)];
  const moves = { ArrowDown: at + 1, ArrowUp: at - 1, PageDown: at + page, PageUp: at - page, Home: 0, End: Infinity };
  if (event.key === "Escape") choose(null);
  else if (event.key in moves) choose(steps[Math.max(0, Math.min(moves[event.key], steps.length - 1))]);
  else return;
  event.preventDefault();
});
list.addEventListener("scroll", drawRows);
new ResizeObserver(drawRows).observe(list);
