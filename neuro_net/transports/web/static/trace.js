// Makes a tree of steps from a conversation's events: turns, and in them agents, models, tools and middleware.

export const now = () => performance.now() / 1000;

export class Trace {
  turns = [];
  /** The steps of the agents and tools that are at work. */
  working = new Set();
  #frames = new Map();

  get turn() {
    return this.turns.at(-1);
  }

  begin(label) {
    const turn = { kind: "turn", name: label, depth: 0, start: now(), children: [], frames: [] };
    this.turns.push(Object.assign(turn, { turn }));
    this.#frames.clear();
  }

  /** Every step, each after its parent, so that agents who work side by side do not interleave. */
  steps() {
    const found = [];
    const visit = (step) => {
      found.push(step);
      step.children.forEach(visit);
    };
    this.turns.forEach(visit);
    return found;
  }

  add(event) {
    if (event.type === "final" || event.type === "error") return this.#end(event);
    if (event.type === "token" || event.type === "approval") return;
    const frame = this.#frame(event.origin, event.instances);
    if (event.type === "progress") return this.#progress(frame, event);
    if (event.type === "message") this.#message(frame, event);
    else if (event.type === "tool_call") this.#call(frame, event);
    else if (event.type === "tool_result") this.#result(frame, event);
    else if (event.type === "middleware") this.#hook(frame, event);
  }

  #step(parent, kind, name, more) {
    const step = { kind, name, parent, depth: parent.depth + 1, turn: this.turn, start: now(), children: [] };
    parent.children.push(Object.assign(step, more));
    return step;
  }

  /** The step of one call of an agent or tool. It is that of the `tool_call` event, if there was one. */
  #frame(origin, instances) {
    if (!origin.length) return this.turn;
    const key = JSON.stringify([origin, instances]);
    if (!this.#frames.has(key)) {
      const parent = this.#frame(origin.slice(0, -1), instances.slice(0, -1));
      const name = origin.at(-1);
      const called = [...(parent.calls?.values() ?? [])].find((call) => call.name === name && !call.hasBegun);
      this.#frames.set(key, Object.assign(called ?? this.#step(parent, "call", name), { hasBegun: true }));
      this.turn.frames.push(this.#frames.get(key));
    }
    return this.#frames.get(key);
  }

  #progress(frame, { text, structure }) {
    if (structure?.activity === "started") this.working.add(frame);
    else if (structure?.activity === "finished") this.#finish(frame);
    else this.#step(frame, "note", text || "Progress", { output: text, structure, isInstant: true });
  }

  #finish(step) {
    this.working.delete(step);
    step.seconds ??= now() - step.start;
  }

  #message(frame, { role, text, structure, usage, seconds }) {
    if (role === "system") frame.instructions = text;
    else if (role === "user") frame.input = text;
    else if (role === "model") this.#step(frame, "model", "Model call", { usage, seconds, start: now() - seconds });
    else if (!usage) this.#step(frame, "note", text || "Note", { output: text, structure, isInstant: true });
    else Object.assign(frame, { output: text, usage, seconds });
  }

  #call(frame, { id, tool, args }) {
    (frame.calls ??= new Map()).set(id, this.#step(frame, "call", tool, { args }));
  }

  #result(frame, { id, tool, text, failed, seconds }) {
    const step = frame.calls?.get(id) ?? this.#step(frame, "call", tool);
    Object.assign(step, { output: text, seconds, outcome: failed ? "failed" : undefined });
    frame.calls?.delete(id);
  }

  #hook(frame, { name, hook, effect, seconds, changed }) {
    this.#step(frame, "middleware", name, { hook, outcome: effect, changed, seconds, start: now() - seconds });
  }

  #end(event) {
    for (const step of this.steps()) if (step.turn === this.turn && !step.isInstant) this.#finish(step);
    const failure = event.code === "cancelled" ? "stopped" : "failed";
    const outcome = event.type === "error" ? failure : event.approvals.length ? "paused" : undefined;
    Object.assign(this.turn, { outcome, usage: event.usage, output: event.text ?? event.message });
  }
}
