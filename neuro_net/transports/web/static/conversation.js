// One session: what has been said, what waits for approval, and the turn that is running.

import * as api from "./api.js";
import { Trace } from "./trace.js";

const newId = () => Array.from(crypto.getRandomValues(new Uint32Array(3)), (n) => n.toString(36)).join("");

export class Conversation {
  /** Each has a `kind` (user, assistant, notice or error) and a `text`. They are only ever added. */
  entries = [];
  approvals = [];
  trace = new Trace();
  /** The sly_data that the network has sent back, which the next turn carries on. */
  returned = {};
  progress = "";
  #context = null;
  #abort = null;
  #reply = null;
  #changed;

  constructor(network, changed, id = newId()) {
    Object.assign(this, { network, id });
    this.#changed = changed;
  }

  static async reopen(id, changed) {
    const { network, messages, approvals, status } = await api.session(id);
    const conversation = new Conversation(network, changed, id);
    const said = messages.filter(({ role, text }) => role !== "tool" && text);
    conversation.entries = said.map(({ role, text }) => ({ kind: role, text }));
    conversation.approvals = approvals;
    if (status === "interrupted") conversation.#notice("The last turn was cut short. Its tools may have run.");
    if (status === "running") conversation.#notice("A turn is running on this session elsewhere.");
    return conversation;
  }

  get isRunning() {
    return this.#abort !== null;
  }

  say(text, slyData) {
    this.entries.push({ kind: "user", text });
    return this.#take(text, { text, chat_context: this.#context }, slyData);
  }

  decide(approval, decision, slyData) {
    const verdict = !decision.approve ? "Rejected" : decision.args ? "Edited and approved" : "Approved";
    const label = `${verdict} ${approval.tool}`;
    return this.#take(label, { decisions: [{ id: approval.id, ...decision }] }, slyData);
  }

  stop() {
    this.#abort?.abort();
  }

  async #take(label, fields, slyData) {
    const sly_data = { ...slyData, ...this.returned };
    const turn = { ...fields, session_id: this.id, sly_data, activity: true, trace: true };
    let isFirst = true;
    let last = null;
    const take = (event) => {
      if (isFirst && event.type !== "error") {
        this.approvals = [];
        if (fields.decisions) this.#notice(label);
      }
      isFirst = false;
      last = event;
      this.#hear(event);
    };
    this.#abort = new AbortController();
    this.#reply = null;
    this.progress = "";
    this.trace.begin(label);
    this.#changed();
    try {
      await api.stream(this.network, turn, this.#abort.signal, take);
      if (!["final", "error"].includes(last?.type)) throw new TypeError("the stream ended early");
    } catch (error) {
      this.#hear({ type: "error", ...failureOf(error) });
    }
    if (last?.type !== "final" && !isFirst && fields.decisions) await this.#rereadApprovals();
    this.#abort = null;
    this.#changed();
  }

  async #rereadApprovals() {
    const session = await api.session(this.id).catch(() => this);
    if (session.approvals.length !== this.approvals.length) this.approvals = session.approvals;
  }

  #hear(event) {
    this.trace.add(event);
    if (event.type === "token") this.#answer().text += event.text;
    else if (event.type === "final") this.#finish(event);
    else if (event.code === "cancelled") this.#notice("Stopped");
    else if (event.type === "error") this.entries.push({ ...event, kind: "error", text: event.message });
    else if (event.type === "progress" && event.structure?.rejected) this.#notice(event.text);
    else if (event.type === "progress" && event.text && event.origin.length) this.progress = event.text;
    this.#changed();
  }

  #finish({ text, structure, usage, approvals, sly_data, chat_context }) {
    this.approvals = approvals;
    Object.assign(this.returned, sly_data);
    this.#context = chat_context.messages ? chat_context : null; // For a network that saves no messages.
    if (approvals.length) return;
    const reply = this.#answer();
    if (structure || !reply.text.endsWith(text)) reply.text = text;
    Object.assign(reply, { structure, usage, seconds: this.trace.turn.seconds });
  }

  #answer() {
    if (!this.#reply) this.entries.push((this.#reply = { kind: "assistant", text: "" }));
    return this.#reply;
  }

  #notice(text) {
    this.entries.push({ kind: "notice", text });
  }
}

function failureOf(error) {
  if (error instanceof api.Refusal) return { ...error, message: error.message };
  if (error.name === "AbortError") return { code: "cancelled", message: "You stopped the turn." };
  return { code: "unavailable", message: "The connection to the server was lost. Tools may have run." };
}
