// Joins the panes. The address says which network and session are shown.

import * as api from "./api.js";
import { drawChat, drawWelcome } from "./chat.js";
import { Conversation } from "./conversation.js";
import { byId, eachFrame } from "./dom.js";
import { editData } from "./form.js";
import { drawGraph, kindOf, lightGraph } from "./graph.js";
import { icon } from "./icons.js";
import { drawProblems, drawTrouble } from "./notices.js";
import { addressOf, drawNetworks, drawSessions } from "./sidebar.js";
import { drawTimeline } from "./timeline.js";

const POLL_MS = 1500;
const SESSIONS = { step: 100, most: 1000 };

/** Those of this tab, by id. One goes on running while another is shown. */
const conversations = new Map();
/** By network. It is never stored. */
const slyData = new Map();
const known = { networks: [], network: null, problems: [], sessions: { sessions: [] } };
let [sessionLimit, wasRunning] = [SESSIONS.step, false];

const redraw = eachFrame(() => {
  drawChat(current, currentData);
  drawTimeline(current.trace, kindOf);
  lightGraph(current.trace);
  if (wasRunning !== current.isRunning && conversations.has(current.id)) {
    history.replaceState(null, "", addressOf(current.network, current.id));
    refresh();
  }
  wasRunning = current.isRunning;
});
let current = new Conversation("", redraw);
const currentData = () => slyData.get(current.network) ?? {};

const lastDrawn = new Map();
/** Polling redraws only what has changed, so that it disturbs neither a selection nor the zoom. */
function drawIfChanged(draw, ...values) {
  const version = JSON.stringify(values);
  if (lastDrawn.get(draw) !== version) draw(...values);
  lastDrawn.set(draw, version);
}

function drawKnown() {
  const own = known.sessions.sessions.filter((session) => session.network === current.network);
  const titled = own.map((each) => ({ ...each, title: each.title || conversations.get(each.id)?.entries[0]?.text.slice(0, 80) }));
  const showMore = known.sessions.next && sessionLimit < SESSIONS.most ? showOlder : null;
  drawIfChanged(drawNetworks, known.networks, current.network);
  drawIfChanged(drawSessions, titled, current.id, { remove, showMore });
  drawIfChanged(drawProblems, known.problems);
  drawIfChanged(drawWelcome, known.network);
  drawIfChanged(drawGraph, known.network?.connectivity ?? []);
  drawIfChanged(drawHeading, current.network, known.network, Object.keys(currentData()));
  redraw();
}

function drawHeading(name, network, dataKeys) {
  const missing = [network?.sly_data_schema?.required ?? []].flat().filter((key) => !dataKeys.includes(key));
  document.title = name ? `${name} · neuro_net` : "neuro_net";
  byId("name").textContent = name || "neuro_net";
  byId("description").textContent = byId("description").title = network?.description ?? "";
  Object.assign(byId("data-count"), {
    hidden: !missing.length && !dataKeys.length,
    className: missing.length ? "badge paused" : "badge",
    textContent: missing.length ? `${missing.length} needed` : dataKeys.length,
  });
}

async function refresh() {
  const name = current.network;
  const requests = {
    networks: api.networks(),
    network: name ? api.network(name) : null,
    sessions: api.sessions(sessionLimit),
    problems: api.problems(),
  };
  const results = await Promise.allSettled(Object.values(requests));
  if (name !== current.network) return;
  Object.keys(requests).forEach((key, index) => {
    if (results[index].status === "fulfilled") known[key] = results[index].value;
  });
  drawIfChanged(drawTrouble, explain(results.find((result) => result.reason)?.reason));
  if (!name && known.networks.length) location.replace(addressOf(known.networks[0].name));
  drawKnown();
}

const explain = (error) => (!error ? "" : error.status ? error.message : "The server cannot be reached. Trying again…");

async function navigate() {
  const address = location.hash;
  const { network = "", session } = Object.fromEntries(new URLSearchParams(address.slice(1)));
  const found = session && (conversations.get(session) ?? (await reopen(network, session)));
  if (address !== location.hash) return;
  show(found || new Conversation(network, redraw));
  await refresh();
}

function reopen(network, session) {
  return Conversation.reopen(session, redraw).catch((error) => {
    const fresh = new Conversation(network, redraw);
    fresh.entries.push({ kind: "notice", text: `The session cannot be opened: ${error.message}` });
    return fresh;
  });
}

function show(conversation) {
  if (!current.isRunning && !current.trace.turn) conversations.delete(current.id);
  if (conversation.network !== current.network) known.network = null;
  conversations.set(conversation.id, (current = conversation));
  wasRunning = current.isRunning;
  showView("chat");
  drawKnown();
}

function newChat() {
  history.pushState(null, "", addressOf(current.network));
  show(new Conversation(current.network, redraw));
  byId("message").focus();
}

async function remove(id) {
  try {
    await api.deleteSession(id);
  } catch (error) {
    return drawIfChanged(drawTrouble, explain(error));
  }
  if (id === current.id) newChat();
  conversations.delete(id);
  await refresh();
}

function showOlder() {
  sessionLimit += SESSIONS.step;
  refresh();
}

/** A narrow screen shows one pane at a time. */
function showView(view) {
  document.body.dataset.view = view;
  for (const button of byId("views").children) button.ariaCurrent = button.value === view;
  redraw();
}

function saveData(values) {
  for (const key of Object.keys({ ...currentData(), ...values })) delete current.returned[key];
  slyData.set(current.network, values);
  drawKnown();
}

for (const button of document.querySelectorAll("[data-icon]")) button.prepend(icon(button.dataset.icon));
for (const button of byId("views").children) button.addEventListener("click", () => showView(button.value));
byId("sidebar").addEventListener("click", (event) => event.target.closest("a") && showView("chat"));
byId("new-chat").addEventListener("click", newChat);
byId("edit-data").addEventListener("click", () => editData(known.network?.sly_data_schema, currentData(), saveData));
addEventListener("hashchange", navigate);
addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target.closest("input, textarea, select, dialog")) return;
  event.preventDefault();
  showView("chat");
  byId("message").focus();
});

setInterval(() => current.isRunning && redraw(), 100); // The timeline's bars grow between events too.

await navigate();
for (;;) {
  await new Promise((resolve) => setTimeout(resolve, POLL_MS));
  if (!document.hidden) await refresh();
}
