// The server's public HTTP API.

import { parse } from "./json.js";
import { askForKey, currentKey } from "./key.js";

/** A request that ran nothing. */
export class Refusal extends Error {
  constructor(status, body) {
    super(body.error ?? `the server answered with status ${status}`);
    Object.assign(this, { status, code: body.code, error_id: body.error_id });
  }
}

async function request(path, options) {
  for (;;) {
    const key = currentKey();
    const headers = { "Content-Type": "application/json", ...(key && { Authorization: `Bearer ${key}` }) };
    // Relative, so that the page works beneath a proxy's prefix.
    const response = await fetch(`../v1/${path}`, { ...options, headers });
    if (response.ok) return response;
    if (response.status !== 401) throw new Refusal(response.status, await response.json().catch(() => ({})));
    if (key === currentKey()) await askForKey();
  }
}

const get = async (path) => parse(await (await request(path)).text());
const named = (kind, name) => `${kind}/${name.split("/").map(encodeURIComponent).join("/")}`;

export const networks = async () => (await get("agents")).agents;
export const network = (name) => get(named("agents", name));
export const problems = async () => (await get("problems")).problems;
export const sessions = (limit) => get(`sessions?limit=${limit}`);
export const session = (id) => get(named("sessions", id));
export const deleteSession = (id) => request(named("sessions", id), { method: "DELETE" });

/** Take a turn, and hand each of its events to `take`. */
export async function stream(name, turn, signal, take) {
  const options = { method: "POST", body: JSON.stringify(turn), signal };
  const { body } = await request(`${named("agents", name)}/stream`, options);
  const reader = body.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  for (let read; !(read = await reader.read()).done; ) {
    const lines = read.value.split("\n");
    lines[0] = unfinished + lines[0];
    unfinished = lines.pop();
    for (const line of lines) if (line.startsWith("data: ")) take(parse(line.slice(6)));
  }
}
