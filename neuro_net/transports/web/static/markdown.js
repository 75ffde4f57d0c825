// The Markdown that models write, as nodes. HTML stays text, and an image becomes a link.

import { el } from "./dom.js";

const MAX_DEPTH = 8;
const FENCE = /^ {0,3}(`{3,}(?!.*`)|~{3,})/;
const HEADING = /^ {0,3}(#{1,6}) (.*)/;
const RULE = /^ {0,3}([-*_])(?: ?\1){2,200} ?$/;
const QUOTE = /^ {0,3}> ?/;
const ITEM = /^( {0,3})(?:[-*+]|(\d{1,9})[.)]) /;
const TABLE_RULE = /^(?=.*\|)[ |:]*-[ |:-]*$/;
// Every span has a longest length, so that text full of unclosed marks takes linear time.
const INLINE = new RegExp(
  [
    /\\(?<escaped>[!-/:-@[-`{-~])/,
    /(?<ticks>`{1,3})(?<code>[^`].{0,500}?)\k<ticks>/,
    /!?\[(?<label>[^[\]\n]{0,300})\]\((?<address>(?:[^\s()]|\([^\s()]{0,100}\)){1,2000})\)/,
    /(?<bare>https?:\/\/[^\s<>()]{0,2000}[^\s<>().,;:!?'"*_])/,
    /(?<stars>\*\*|(?<!\w)__)(?<strong>\S(?:.{0,500}?\S)??)\k<stars>(?!\*)/,
    /(?<![\w*])(?<star>[*_])(?<em>[^\s*_](?:.{0,500}?[^\s*])??)\k<star>(?![\w*])/,
    /~~(?<del>\S.{0,500}?)~~/,
  ]
    .map((each) => each.source)
    .join("|"),
  "g",
);

export const markdown = (text) => blocks(text.split(/\r?\n/), 0);

function blocks(lines, depth) {
  if (depth > MAX_DEPTH) return [el("p", {}, lines.join("\n"))];
  const nodes = [];
  for (let at = 0; at < lines.length; ) {
    const read = lines[at].trim() ? (readerFor(lines, at) ?? paragraph) : () => [null, at + 1];
    const [node, next] = read(lines, at, depth);
    nodes.push(node);
    at = next;
  }
  return nodes;
}

function readerFor(lines, at) {
  const line = lines[at];
  if (FENCE.test(line)) return fenced;
  if (HEADING.test(line)) return heading;
  if (RULE.test(line)) return () => [el("hr"), at + 1];
  if (QUOTE.test(line)) return quote;
  if (ITEM.test(line)) return list;
  if (line.includes("|") && TABLE_RULE.test(lines[at + 1]?.slice(0, 500) ?? "")) return table;
}

/** The index of the first line from `at` that fails the test. */
function past(lines, at, test) {
  while (at < lines.length && test(lines[at], at)) at++;
  return at;
}

function paragraph(lines, at) {
  const end = past(lines, at + 1, (line, index) => line.trim() && !readerFor(lines, index));
  return [el("p", {}, inline(lines.slice(at, end).join("\n"))), end];
}

function fenced(lines, at) {
  const fence = FENCE.exec(lines[at])[1];
  const end = past(lines, at + 1, (line) => !line.trim().startsWith(fence));
  return [el("pre", {}, lines.slice(at + 1, end).join("\n")), end + 1];
}

function heading(lines, at) {
  const [, marks, text] = HEADING.exec(lines[at]);
  return [el(`h${Math.min(marks.length + 2, 6)}`, {}, inline(text)), at + 1];
}

function quote(lines, at, depth) {
  const end = past(lines, at, (line) => QUOTE.test(line));
  const inner = lines.slice(at, end).map((line) => line.replace(QUOTE, ""));
  return [el("blockquote", {}, blocks(inner, depth + 1)), end];
}

function list(lines, at, depth) {
  const [, margin, start] = ITEM.exec(lines[at]);
  const items = [];
  for (let item; (item = ITEM.exec(lines[at] ?? "")) && !item[2] === !start; ) {
    const end = past(lines, at + 1, (line) => !line.trim() || line.startsWith(`${margin}  `));
    const indent = new RegExp(`^ {0,${item[0].length}}`);
    const rest = lines.slice(at + 1, end).map((line) => line.replace(indent, ""));
    items.push(el("li", {}, blocks([lines[at].slice(item[0].length), ...rest], depth + 1)));
    at = end;
  }
  return [el(start ? "ol" : "ul", { start }, items), at];
}

function table(lines, at) {
  const end = past(lines, at + 2, (line) => line.includes("|"));
  const cells = (line) => line.trim().replace(/^\||\|$/g, "").split(/(?<!\\)\|/);
  const row = (tag, line) => el("tr", {}, cells(line).map((cell) => el(tag, {}, inline(cell.trim()))));
  const rows = lines.slice(at + 2, end).map((line) => row("td", line));
  return [el("table", {}, row("th", lines[at]), rows), end];
}

function inline(text, depth = 0) {
  if (depth > MAX_DEPTH) return text;
  const nodes = [];
  let done = 0;
  for (const match of text.matchAll(INLINE)) {
    nodes.push(text.slice(done, match.index), span(match, depth + 1));
    done = match.index + match[0].length;
  }
  return [nodes, text.slice(done)];
}

function span({ 0: whole, groups }, depth) {
  if (groups.escaped) return groups.escaped;
  if (groups.code) return el("code", {}, groups.code);
  const href = groups.address ?? groups.bare;
  if (href && !/^(https?:\/\/|mailto:)/i.test(href)) return whole;
  if (href) return el("a", { href, title: href, target: "_blank", rel: "noreferrer" }, groups.label || href);
  const tag = ["strong", "em", "del"].find((name) => groups[name]);
  return el(tag, {}, inline(groups[tag], depth));
}
