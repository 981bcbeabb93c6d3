// The only way that this page makes elements. A string always becomes a text node.

/** @typedef {Node | string | number | null | undefined | false} Leaf */
/** @typedef {Leaf | Leaf[]} Child */

/**
 * @param {Element} element
 * @param {Record<string, unknown>} attributes An `on…` function listens, and `vars` sets CSS variables.
 * @param {Child[]} children
 */
function fill(element, { vars = {}, ...attributes }, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name.slice(2), value);
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : value);
  }
  for (const [name, value] of Object.entries(vars)) element.style.setProperty(`--${name}`, value);
  element.append(...children.flat().filter((child) => child !== false && child != null));
  return element;
}

/** @type {(tag: string, attributes?: Record<string, unknown>, ...children: Child[]) => HTMLElement} */
export const h = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);

/** @type {(tag: string, attributes?: Record<string, unknown>, ...children: Child[]) => SVGElement} */
export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** A stranger's text, which cannot reorder the text around it. @type {(text: string) => HTMLElement} */
export const foreign = (text) => h("bdi", {}, text);
