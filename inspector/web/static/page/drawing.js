// The whole page is a function of its state. A view describes elements, and `patch` changes only what differs, so the
// focus, a caret and an open fold stay. A user's text can only ever become text.

/** @type {WeakMap<Node, Drawing>} */
const drawings = new WeakMap();
/** @type {(() => void)[]} */
const afterwards = [];
let drawPage = () => {};
let isDue = false;
/** @type {EventTarget | null} */
let typedInto = null;

/**
 * `selector` is a tag with its classes. The property `key` tells apart siblings that hold a state of their own, and
 * `html` takes markup that the server has escaped.
 * @param {string} selector
 * @param {Record<string, any>} properties
 * @param {Child[]} children
 * @returns {Drawing}
 */
export const el = (selector, properties = {}, ...children) => ({ selector, properties, children: flattened(children) });

/** @param {Element} root @param {() => Child} view */
export function keepDrawn(root, view) {
  drawPage = () => patch(root, flattened([view()]));
  redraw();
}

export function redraw() {
  if (isDue) return;
  isDue = true;
  queueMicrotask(() => {
    isDue = false;
    drawPage();
    typedInto = null;
    for (const task of afterwards.splice(0)) task();
  });
}

/** @param {() => void} task */
export const afterDrawing = (task) => void afterwards.push(task);

/** @param {string} selector */
export function focusSoon(selector) {
  afterDrawing(() => /** @type {HTMLElement | undefined} */ ([...document.querySelectorAll(selector)].at(-1))?.focus());
  redraw();
}

/** @param {Child[]} children @returns {Drawing["children"]} */
const flattened = (children) => children.flatMap((child) => (Array.isArray(child) ? flattened(child) : child ? [child] : []));

/** @param {Element} parent @param {Drawing["children"]} children */
function patch(parent, children) {
  const unused = [...parent.childNodes];
  const nodes = children.map((child) => {
    const at = unused.findIndex((node) => suits(node, child));
    return updated(at < 0 ? created(child) : unused.splice(at, 1)[0], child);
  });
  for (const node of unused) node.remove();
  nodes.forEach((node, at) => parent.childNodes[at] === node || parent.insertBefore(node, parent.childNodes[at] ?? null));
}

/** @param {Node} node @param {Drawing["children"][0]} child */
function suits(node, child) {
  if (typeof child === "string") return node instanceof Text;
  if (child instanceof Element) return node === child;
  const drawn = drawings.get(node);
  return drawn?.selector === child.selector && drawn.properties.key === child.properties.key;
}

/** @param {Drawing["children"][0]} child @returns {Node} */
function created(child) {
  if (typeof child === "string") return new Text();
  if (child instanceof Element) return child;
  const [tag, ...classes] = child.selector.split(".");
  const element = document.createElement(tag);
  if (classes.length) element.className = classes.join(" ");
  return element;
}

/** @param {Node} node @param {Drawing["children"][0]} child */
function updated(node, child) {
  if (typeof child === "string") {
    if (node.nodeValue !== child) node.nodeValue = child;
  } else if (!(child instanceof Element) && node instanceof HTMLElement) {
    const before = drawings.get(node)?.properties ?? {};
    drawings.set(node, child);
    if (child.properties.html === undefined) patch(node, child.children);
    for (const name of Object.keys({ ...before, ...child.properties })) set(node, name, child.properties[name], before[name]);
  }
  return node;
}

/** @param {HTMLElement & Record<string, any>} element @param {string} name @param {any} value @param {unknown} before */
function set(element, name, value, before) {
  if (name === "checked" || name === "selectedIndex") {
    if (element[name] !== value) element[name] = value;
  } else if (value === before || name === "key") {
    return;
  } else if (name === "value") {
    // What is being typed, such as `[1, 2` or half an escape, may read differently once it is stored.
    if (element !== typedInto && element.value !== value) element.value = value ?? "";
  } else if (name === "html") {
    if (value !== undefined) element.innerHTML = value;
  } else if (name === "oninput" && value) {
    element.oninput = (event) => {
      typedInto = element;
      value(event);
    };
  } else if (name.startsWith("on")) {
    element[name] = value ?? null;
  } else if (value === undefined || (value === false && !name.startsWith("aria-"))) {
    element.removeAttribute(name);
  } else {
    element.setAttribute(name, value === true && !name.startsWith("aria-") ? "" : String(value));
  }
}
