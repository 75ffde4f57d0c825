// The conversation's pane, and the box in which to write.

import { approvalCard } from "./approval.js";
import { byId, el, following, put } from "./dom.js";
import { counted, dollars, duration, joined } from "./format.js";
import { pretty } from "./json.js";
import { markdown } from "./markdown.js";

const [scroller, log, message] = [byId("scroller"), byId("log"), byId("message")];
const follow = following(scroller);
let [conversation, slyData, drawn, approvals, wasRunning] = [null, null, [], null, false];

/** `readSlyData` gives what the next turn sends. */
export function drawChat(shown, readSlyData) {
  const isNew = shown !== conversation;
  if (isNew) {
    [drawn, wasRunning] = [[], false];
    put(log);
  }
  [conversation, slyData] = [shown, readSlyData];
  byId("welcome").hidden = shown.entries.length + shown.approvals.length > 0;
  drawEntries();
  drawApprovals();
  drawStatus();
  follow(isNew);
}

export function drawWelcome(network) {
  const samples = [network?.metadata.sample_queries].flat().filter((each) => typeof each === "string");
  const buttons = samples.slice(0, 6).map((text) => el("button", { click: () => send(text) }, text));
  put(byId("welcome"), network && [el("h2", {}, network.connectivity[0].name), el("p", {}, network.greeting), buttons]);
}

/** Only the last entry that was drawn can have changed. */
function drawEntries() {
  const { entries } = conversation;
  for (let index = Math.max(drawn.length - 1, 0); index < entries.length; index++) {
    const [entry, before] = [entries[index], drawn[index]];
    if (before && before.text === entry.text && before.usage === entry.usage) continue;
    const node = before?.node ?? log.appendChild(el("article", { class: entry.kind }));
    drawn[index] = { ...entry, node: put(node, contents(entry)) };
  }
}

function contents({ kind, text, structure, usage, seconds, code, error_id }) {
  if (kind === "error") return [el("p", {}, text), el("footer", {}, joined(code, error_id))];
  if (kind !== "assistant") return text;
  const figures = usage && joined(duration(seconds), counted(usage.total_tokens, "token"), dollars(usage.cost));
  return [markdown(text), structure && el("pre", {}, pretty(structure)), figures && el("footer", {}, figures)];
}

function drawApprovals() {
  if (approvals !== conversation.approvals) {
    approvals = conversation.approvals;
    const decide = (approval) => (decision) => {
      conversation.decide(approval, decision, slyData());
      message.focus();
    };
    put(byId("approvals"), approvals.map((approval) => approvalCard(approval, decide(approval))));
  }
  for (const card of byId("approvals").children) card.disabled = conversation.isRunning;
}

function drawStatus() {
  const { isRunning, progress, trace, entries, network } = conversation;
  const names = [...new Set([...trace.working].map((step) => step.name))];
  byId("working").textContent = progress || `${names.at(-1) ?? network} is working`;
  [byId("working").hidden, byId("stop").hidden, byId("send").hidden] = [!isRunning, !isRunning, isRunning];
  message.disabled = byId("send").disabled = !network;
  // A screen reader hears the whole answer once, and not each token.
  if (isRunning) byId("announcer").textContent = "";
  else if (wasRunning) byId("announcer").textContent = approvals.length ? "Approval needed." : entries.at(-1)?.text;
  wasRunning = isRunning;
}

function send(text) {
  if (!text.trim() || conversation.isRunning) return false;
  conversation.say(text, slyData());
  follow(true);
  message.focus();
  return true;
}

byId("composer").addEventListener("submit", (event) => {
  event.preventDefault();
  if (send(message.value)) message.value = "";
});
byId("stop").addEventListener("click", () => {
  conversation.stop();
  message.focus();
});
message.addEventListener("keydown", (event) => {
  if (event.isComposing) return;
  if (event.key === "Escape") conversation.stop();
  if (event.key === "Enter" && !event.shiftKey) {
    event.preventDefault();
    byId("composer").requestSubmit();
  }
});
