// Building and updating elements. Strings only ever become text nodes or attribute values.

const HANDLERS = ["onclick", "onsubmit", "onchange"];

/** `h("a.quiet", {href}, "text")`. The attributes may be left out. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  if (classes.length) element.className = classes.join(" ");
  for (const [name, value] of Object.entries(attributes)) {
    if (HANDLERS.includes(name)) element[name] = value;
    else if (isShown(value)) element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...nodes(children));
  return element;
}

/**
 * Make `parent` hold `children`, changing only what differs, so that focus, selection, scroll and
 * typed text survive. Children that can change places need a `data-key`.
 */
export function show(parent, ...children) {
  const wanted = nodes(children);
  const spare = Map.groupBy(parent.childNodes, kind);
  const kept = wanted.map((fresh) => {
    const old = spare.get(kind(fresh))?.shift();
    return old ? update(old, fresh) : fresh;
  });
  for (const node of [...spare.values()].flat()) node.remove();
  const focused = document.activeElement;
  let place = parent.firstChild;
  for (const node of kept) {
    if (node === place) place = place.nextSibling;
    else parent.insertBefore(node, place);
  }
  if (focused !== document.activeElement) focused.focus({ preventScroll: true });
}

export const byId = (id) => document.getElementById(id);

const isShown = (value) => value !== null && value !== undefined && value !== false;
const kind = (node) => `${node.nodeName} ${node.dataset?.key ?? ""}`;

function nodes(children) {
  const present = children.flat(Infinity).filter(isShown);
  return present.map((child) => (child instanceof Node ? child : new Text(child)));
}

function update(old, fresh) {
  if (old instanceof Text) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return old;
  }
  for (const name of old.getAttributeNames()) {
    if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  for (const name of HANDLERS) old[name] = fresh[name];
  show(old, [...fresh.childNodes]);
  return old;
}
