// Building and updating nodes. Strings only ever become text nodes.

const SVG = "http://www.w3.org/2000/svg";

function build(node, classes, props, children) {
  if (classes.length) node.setAttribute("class", classes.join(" "));
  for (const [name, value] of Object.entries(props ?? {})) {
    if (value == null || value === false) continue;
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (name === "style") setStyle(node, value);
    else if (name === "value") node.value = value;
    else node.setAttribute(name, value === true ? "" : value);
  }
  for (const child of present(children)) node.append(child);
  return node;
}

const present = (children) =>
  children.flat(Infinity).filter((child) => child != null && child !== false && child !== "");

/** `h("button.primary", {onclick}, "Save")` */
export function h(selector, props, ...children) {
  const [tag, ...classes] = selector.split(".");
  return build(document.createElement(tag), classes, props, children);
}

export function svg(selector, props, ...children) {
  const [tag, ...classes] = selector.split(".");
  return build(document.createElementNS(SVG, tag), classes, props, children);
}

export function setStyle(node, style) {
  for (const [name, value] of Object.entries(style)) node.style.setProperty(name, value);
}

/** Make these the node's children. Those already in place are not touched, so they keep focus, scroll and input. */
export function fill(node, ...children) {
  const focusId = node.contains(document.activeElement) && document.activeElement.dataset.id;
  const wanted = present(children).map((child) => (child instanceof Node ? child : document.createTextNode(child)));
  const kept = new Set(wanted);
  for (const child of [...node.childNodes]) if (!kept.has(child)) child.remove();
  let next = node.firstChild;
  for (const child of wanted) {
    if (child === next) next = next.nextSibling;
    else node.insertBefore(child, next);
  }
  if (focusId && !node.contains(document.activeElement)) byId(node, focusId)?.focus({ preventScroll: true });
  return node;
}

export const byId = (root, id) => root.querySelector(`[data-id="${CSS.escape(id)}"]`);

/** A cache of nodes: `keep(name, inputs, make)` calls `make` again only when one of `inputs` has changed. */
export function memo() {
  const made = new Map();
  return (name, inputs, make) => {
    const old = made.get(name);
    if (old?.inputs.length === inputs.length && old.inputs.every((input, at) => input === inputs[at])) return old.node;
    const node = make();
    made.set(name, { inputs, node });
    return node;
  };
}

/** A keydown handler that moves focus among `selector`'s matches with the arrow keys, Home and End. */
export function arrowKeys(selector, { activate = false } = {}) {
  return (event) => {
    if (event.altKey || event.ctrlKey || event.metaKey) return;
    const items = [...event.currentTarget.querySelectorAll(selector)];
    const at = items.indexOf(document.activeElement);
    const moves = {
      ArrowDown: at + 1,
      ArrowRight: at + 1,
      ArrowUp: at - 1,
      ArrowLeft: at - 1,
      Home: 0,
      End: items.length - 1,
    };
    const target = at >= 0 && items[moves[event.key]];
    if (!target) return;
    event.preventDefault();
    target.focus();
    if (activate) target.click();
  };
}
