// Places a network's nodes from left to right, each beside the deepest node that calls it.

const GAP = { across: 44, down: 10 };
const GROUP = { from: 4, gap: 4, padding: 5 };

/**
 * Each node has a name, tools, a width and a height, and the first is the front man. Returns the whole size,
 * the nodes with an x and a y, the edges, and the groups: boxes that hold many leaves and take one edge.
 */
export function arrange(listed) {
  const nodes = linked(listed);
  const order = callersFirst(nodes[0]);
  const rank = new Map(order.map((node, index) => [node, index]));
  for (const node of order) {
    for (const callee of node.callees) {
      const isDeeper = rank.get(callee) > rank.get(node) && callee.depth <= node.depth;
      if (isDeeper) Object.assign(callee, { depth: node.depth + 1, parent: node });
    }
  }
  for (const node of nodes) node.children = node.callees.filter((callee) => callee.parent === node);
  const groups = nodes.map(groupLeaves).filter(Boolean);
  groups.forEach((group) => sizeGroup(group, groups));
  const single = nodes.filter((node) => !node.group);
  const width = placeAcross(single, groups);
  const height = measure(nodes[0]);
  placeDown(nodes[0], 0);
  groups.forEach(placeMembers);
  const ends = (node) => new Set(node.callees.map((callee) => callee.group ?? callee));
  return { width, height, nodes, groups, edges: single.flatMap((from) => [...ends(from)].map((to) => ({ from, to }))) };
}

/** A leaf is drawn once for each caller, since edges to a shared tool would cross the whole graph. */
function linked(listed) {
  const fresh = (node) => ({ ...node, callees: [], children: [], depth: 0 });
  const byName = new Map(listed.map((node) => [node.name, fresh(node)]));
  const root = byName.get(listed[0].name);
  const nodes = new Set([root]);
  for (const node of nodes) {
    const callees = node.tools.map((name) => byName.get(name)).filter(Boolean);
    node.callees = callees.map((callee) => (callee.tools.length ? callee : fresh(callee)));
    for (const callee of node.callees) nodes.add(callee);
  }
  return [...nodes];
}

/** An order in which only the edges that close a cycle point backwards. */
function callersFirst(root) {
  const [seen, finished] = [new Set(), []];
  const visit = (node) => {
    if (seen.has(node)) return;
    seen.add(node);
    node.callees.toReversed().forEach(visit);
    finished.push(node);
  };
  visit(root);
  return finished.reverse();
}

function groupLeaves(node) {
  const members = node.children.filter((child) => !child.callees.length);
  if (members.length < GROUP.from) return null;
  const group = { members, depth: node.depth + 1, children: [] };
  group.columns = Math.min(4, Math.ceil(Math.sqrt(members.length)));
  group.rows = [];
  members.forEach((member, index) => {
    const row = Math.floor(index / group.columns);
    group.rows[row] = Math.max(group.rows[row] ?? 0, member.height);
    member.group = group;
  });
  node.children = [...node.children.filter((child) => !child.group), group];
  return group;
}

/** Groups of one depth have cells of one width, so that they line up. */
function sizeGroup(group, groups) {
  const peers = groups.filter((other) => other.depth === group.depth).flatMap((other) => other.members);
  const extent = (sizes) => sizes.reduce((sum, size) => sum + size + GROUP.gap, 2 * GROUP.padding - GROUP.gap);
  group.cell = Math.max(...peers.map((member) => member.width));
  Object.assign(group, { width: extent(Array(group.columns).fill(group.cell)), height: extent(group.rows) });
}

function placeMembers({ members, columns, rows, cell, x, y }) {
  members.forEach((member, index) => {
    const row = Math.floor(index / columns);
    member.x = x + GROUP.padding + (index % columns) * (cell + GROUP.gap);
    member.y = rows.slice(0, row).reduce((top, height) => top + height + GROUP.gap, y + GROUP.padding);
    Object.assign(member, { width: cell, height: rows[row] });
  });
}

/** Nodes of one depth share a column. A group may overhang it, since nothing lies to its right. */
function placeAcross(nodes, groups) {
  const widths = [];
  for (const { depth, width } of nodes) widths[depth] = Math.max(widths[depth] ?? 0, width);
  for (const node of nodes) node.width = widths[node.depth];
  const boxes = [...nodes, ...groups];
  for (const box of boxes) box.x = widths.slice(0, box.depth).reduce((x, width) => x + width + GAP.across, 0);
  return Math.max(...boxes.map((box) => box.x + box.width));
}

function measure(box) {
  box.below = box.children.reduce((sum, child) => sum + measure(child) + GAP.down, -GAP.down);
  return (box.span = Math.max(box.height, box.below));
}

function placeDown(box, top) {
  box.y = top + (box.span - box.height) / 2;
  top += (box.span - box.below) / 2;
  for (const child of box.children) {
    placeDown(child, top);
    top += child.span + GAP.down;
  }
}
