// Draws a network, and lights the nodes that are at work.

import { byId, el, put, svg } from "./dom.js";
import { counted, joined, layerName } from "./format.js";
import { icon } from "./icons.js";
import { arrange } from "./layout.js";

const MARGIN = 18;
const SMALLEST_FIT = 0.7;
const [viewport, canvas] = [byId("viewport"), byId("canvas")];
const ruler = document.createElement("canvas").getContext("2d");
let [nodes, edges, size, zoom, isWorkflow] = [[], [], null, null, false];

function simpleKind({ kind, tools }) {
  if (kind === "external_agent") return "external";
  if (kind.endsWith("_tool")) return "tool"; // In a workflow, even a tool leads somewhere.
  return kind === "llm_agent" || tools.length ? "agent" : "tool";
}

/** A name that the graph lacks is a tool that middleware has added, or part of another network. */
export const kindOf = (name) => nodes.find((node) => node.name === name)?.kind ?? "tool";

export function drawGraph(connectivity) {
  const listed = connectivity.map(measured);
  const layout = listed.length ? arrange(listed) : { width: 0, height: 0, nodes: [], edges: [], groups: [] };
  [nodes, isWorkflow] = [layout.nodes, connectivity[0]?.kind === "workflow"];
  edges = layout.edges.map((edge) => ({ ...edge, element: svg("path", { d: curve(edge) }) }));
  size = { width: layout.width + 2 * MARGIN, height: layout.height + 2 * MARGIN };
  Object.assign(canvas.style, { width: `${size.width}px`, height: `${size.height}px` });
  viewport.style.flexBasis = `${size.height}px`;
  put(
    canvas,
    svg("svg", { "aria-hidden": true, style: place({ ...layout, x: 0, y: 0 }) }, edges.map((edge) => edge.element)),
    layout.groups.map((group) => el("div", { class: "group", style: place(group) })),
    el("ul", {}, nodes.map((node) => (node.element = card(node)))),
  );
  const tools = listed.filter((node) => node.kind === "tool").length;
  const agents = listed.length - tools;
  byId("census").textContent = joined(agents && counted(agents, "agent"), tools && counted(tools, "tool"));
  setZoom(null);
  viewport.scrollTo(0, (viewport.scrollHeight - viewport.clientHeight) / 2); // The front man is halfway down.
}

/** Each step's name, alone and after its caller's, which tells the copies of a leaf apart. */
const callsIn = (steps) => new Set([...steps].flatMap(({ name, parent }) => [name, `${parent.name}\n${name}`]));

export function lightGraph({ working, turn }) {
  const [calls, visits] = [callsIn(working), callsIn(turn?.frames ?? [])];
  // A step is drawn after the one before it, but it is the workflow that calls it.
  const follows = (made, from, { name }) =>
    made.has(`${from.name}\n${name}`) || (isWorkflow && made.has(`${nodes[0].name}\n${name}`) && visits.has(from.name));
  const isAmong = (made, node) => (node.parent && !node.tools.length ? follows(made, node.parent, node) : made.has(node.name));
  for (const node of nodes) {
    node.element.classList.toggle("working", isAmong(calls, node));
    node.element.classList.toggle("visited", isAmong(visits, node));
  }
  for (const { from, to, element } of edges) {
    const isCalling = (to.members ?? [to]).some((node) => follows(calls, from, node));
    element.classList.toggle("working", isCalling);
  }
}

// Sizes are worked out and not read from the page, where a hidden graph has none. They follow graph.css.
function measured(node) {
  const widthOf = (text, font) => {
    ruler.font = `${font} ${getComputedStyle(canvas).fontFamily}`;
    return Math.ceil(ruler.measureText(text).width);
  };
  const widths = [widthOf(node.name, "600 12.5px"), ...node.middleware.map((name) => widthOf(layerName(name), "11px"))];
  const height = 30 + (node.middleware.length && node.middleware.length * 18 + 7);
  return { ...node, kind: simpleKind(node), width: Math.min(Math.max(...widths) + 42, 230), height };
}

function place({ x, y, width, height }) {
  return { left: `${x + MARGIN}px`, top: `${y + MARGIN}px`, width: `${width}px`, height: `${height}px` };
}

function card(node) {
  const layers = node.middleware.map((name, index) => el("li", { title: name }, el("i", {}, `${index + 1}`), el("span", {}, layerName(name))));
  return el(
    "li",
    { class: `node ${node.kind}`, "data-name": node.name, style: place(node) },
    el("p", { title: node.name }, icon(node.kind), el("b", {}, node.name)),
    layers.length && el("ol", { "aria-label": "Middleware, outermost first" }, layers),
    node.tools.length && el("span", { class: "unseen" }, `Leads to ${node.tools.join(", ")}`),
  );
}

function curve({ from, to }) {
  const [x1, y1, x2, y2] = [from.x + from.width, from.y + from.height / 2, to.x, to.y + to.height / 2];
  const head = "m-4-3.5 4 3.5-4 3.5";
  if (x2 > x1) return `M${x1} ${y1}C${(x1 + x2) / 2} ${y1} ${(x1 + x2) / 2 - 4} ${y2} ${x2 - 5} ${y2}h4${head}`;
  const over = Math.min(from.y, to.y) - 12; // It closes a cycle, so it goes back over the top.
  return `M${x1} ${y1}C${x1 + 18} ${y1} ${x1 + 18} ${over} ${x1} ${over}H${x2}C${x2 - 18} ${over} ${x2 - 18} ${y2} ${x2 - 1} ${y2}${head}`;
}

/** Null fits the graph to its pane, as far as the names stay legible. */
function setZoom(wanted) {
  zoom = wanted && Math.max(0.2, Math.min(wanted, 2));
  if (!size) return;
  canvas.style.zoom = zoom ?? Math.max(fitting(), SMALLEST_FIT);
}

const fitting = () => Math.min(1, (viewport.offsetWidth - 1) / size.width, viewport.offsetHeight / size.height);

byId("zoom-in").addEventListener("click", () => setZoom(canvas.style.zoom * 1.25));
byId("zoom-out").addEventListener("click", () => setZoom(canvas.style.zoom / 1.25));
byId("zoom-fit").addEventListener("click", () => setZoom(fitting()));
new ResizeObserver(() => setZoom(zoom)).observe(viewport, { box: "border-box" });
