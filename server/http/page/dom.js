// The document is described afresh each time that anything changes, and `draw` alters only what
// differs. So focus, selected text and scroll positions last through a refresh.
//
// Text from a job reaches the document only as text nodes and properties, and the daemon's
// Content-Security-Policy forbids every way of turning it into markup.

export const byId = (id) => document.getElementById(id);

// Describes an element. A child is a description, text, a list of those, or a false value for none.
// A `key` among the properties ties it to its node, wherever among its siblings that moves.
export const element = (tag, properties, ...children) => ({ tag, properties, children });

const described = new WeakMap(); // for each node, what it was last drawn from

const kindOf = (child) => (child?.tag ? `${child.tag} ${Object.keys(child.properties)} ${child.properties.key}` : "text");

function update(node, child) {
  const before = described.get(node);
  described.set(node, child);
  if (!child.tag) {
    if (child !== before) node.data = child;
    return node;
  }
  for (const [name, value] of Object.entries(child.properties)) {
    if (value !== before?.properties[name]) node[name] = value;
  }
  fill(node, child.children);
  return node;
}

function fill(parent, children) {
  const unused = new Map();
  for (const node of [...parent.childNodes].reverse()) {
    const kind = kindOf(described.get(node));
    if (!unused.has(kind)) unused.set(kind, []);
    unused.get(kind).push(node);
  }
  const create = ({ tag }) => (tag ? document.createElement(tag) : new Text());
  const nodes = children.flat(Infinity).filter(Boolean)
    .map((child) => update(unused.get(kindOf(child))?.pop() ?? create(child), child));

  for (const node of [...unused.values()].flat()) node.remove();
  let next = parent.firstChild;
  for (const node of nodes) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

// Makes these the children of the element that has this id. It is hidden while it has none.
export function draw(id, ...children) {
  const [parent, focused] = [byId(id), document.activeElement];
  fill(parent, children);
  parent.hidden = !parent.firstChild;
  if (focused !== document.activeElement) focused.focus({ preventScroll: true }); // it was moved
}
