// The lists of networks and sessions.

import { byId, el, put } from "./dom.js";
import { joined, moment } from "./format.js";
import { icon } from "./icons.js";

const FILTERED_FROM = 9;

export const addressOf = (network, session) => `#${new URLSearchParams(session ? { network, session } : { network })}`;

export function drawNetworks(networks, current) {
  const link = ({ name, description }) =>
    el("a", { href: addressOf(name), title: description, "aria-current": name === current && "page" }, el("b", {}, name));
  fill(byId("networks"), networks.map((network) => el("li", {}, link(network))), "No network is being served.");
  byId("filter").hidden = networks.length < FILTERED_FROM;
  applyFilter();
}

export function drawSessions(sessions, current, { remove, showMore }) {
  const item = ({ id, network, title, status, updated_at }) => {
    const name = title || `Session ${id.slice(0, 12)}`;
    const link = el(
      "a",
      { href: addressOf(network, id), "aria-current": id === current && "page" },
      el("b", {}, name),
      el("small", { class: status }, joined(moment(updated_at), status !== "idle" && status)),
    );
    const click = () => confirm(`Delete “${name}” and its history?`) && remove(id);
    return el("li", {}, link, el("button", { class: "quiet square", "aria-label": `Delete ${name}`, click }, icon("close")));
  };
  const more = showMore && el("li", {}, el("button", { class: "quiet", click: showMore }, "Show older"));
  fill(byId("sessions"), [...sessions.map(item), more].filter(Boolean), "None yet.");
}

/** Redraw a list without taking the keyboard's place in it. */
function fill(list, items, whenEmpty) {
  const focused = list.contains(document.activeElement) && document.activeElement.href;
  put(list, items.length ? items : el("li", { class: "empty" }, whenEmpty));
  [...list.querySelectorAll("a")].find((link) => link.href === focused)?.focus();
}

function applyFilter() {
  const wanted = byId("filter").hidden ? "" : byId("filter").value.trim().toLowerCase();
  for (const item of byId("networks").children) item.hidden = !item.textContent.toLowerCase().includes(wanted);
}

byId("filter").addEventListener("input", applyFilter);
