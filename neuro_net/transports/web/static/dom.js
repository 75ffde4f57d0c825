// Builds nodes. A string child always becomes text, never markup.

export const byId = (id) => document.getElementById(id);

export const el = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (typeof value === "function") node.addEventListener(name, value);
    else if (name === "style") Object.assign(node.style, value); // The policy forbids the attribute.
    else if (value !== false && value != null) node.setAttribute(name, value);
  }
  return put(node, children);
}

/** Replace a node's children. Lists are flattened, and what is false or empty is left out. */
export function put(node, ...children) {
  node.replaceChildren();
  for (const child of children.flat(Infinity)) if (child) node.append(child);
  return node;
}

/** Wrap a function so that any number of calls run it once, before the next paint. */
export function eachFrame(draw) {
  let pending = false;
  return () => {
    if (pending) return;
    pending = true;
    requestAnimationFrame(() => {
      pending = false;
      draw();
    });
  };
}

/** Keep a pane scrolled to its end until the reader scrolls away. Call the result after adding to it. */
export function following(pane, isHeld = () => false) {
  let isAtEnd = true;
  const follow = (regardless) => {
    isAtEnd ||= regardless;
    if (isAtEnd && !isHeld()) pane.scrollTop = pane.scrollHeight;
  };
  pane.addEventListener("scroll", () => (isAtEnd = pane.scrollHeight - pane.scrollTop - pane.clientHeight < 40));
  new ResizeObserver(() => follow(false)).observe(pane);
  return follow;
}
