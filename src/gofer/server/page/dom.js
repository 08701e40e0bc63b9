// Building elements. A string always becomes a text node, so no text can turn into markup.

import { t } from "./language.js";

const LONG = 700;
const MOST_LINES = 10;
const COPIED_MS = 2000;

export const byId = (id) => document.getElementById(id);

/** `el("a.run", { href }, "text")` makes `<a class="run" href=…>text</a>`. */
export function el(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  if (classes.length) element.className = classes.join(" ");
  if (children[0]?.constructor === Object) Object.assign(element, children.shift());
  element.append(...children.filter(Boolean));
  return element;
}

export function svg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

export const button = (selector, label, onclick) =>
  el(`button${selector}`, { type: "button", onclick }, label);

/** Each row is a list of cells, and its first cell names it. */
export function table(selector, headings, rows) {
  const heading = (text) => el("th", { scope: "col" }, text);
  const row = ([name, ...cells]) =>
    el("tr", el("th", { scope: "row" }, name), ...cells.map((cell) => el("td", cell)));
  const head = el("thead", el("tr", ...headings.map(heading)));
  return el(`table${selector}`, head, el("tbody", ...rows.map(row)));
}

/**
 * Like `replaceChildren`, but a child that stays keeps its focus, selection and half-made click.
 * Says whether anything changed.
 */
export function setChildren(parent, children) {
  const wanted = new Set(children.filter(Boolean));
  const gone = [...parent.children].filter((child) => !wanted.has(child));
  for (const child of gone) child.remove();
  let changed = gone.length > 0;
  let next = parent.firstElementChild;
  for (const child of wanted) {
    if (child === next) next = next.nextElementSibling;
    else changed = Boolean(parent.insertBefore(child, next));
  }
  return changed;
}

/** Like `append`, but what is selected in the element, or scrolled sideways, stays so. */
export function moveInto(parent, element) {
  const { anchorNode, anchorOffset, focusNode, focusOffset } = getSelection();
  const scrolls = [...element.querySelectorAll("pre, .wide")].map((box) => [box, box.scrollLeft]);
  parent.append(element);
  for (const [box, left] of scrolls) if (left) box.scrollLeft = left;
  if (!element.contains(anchorNode)) return;
  getSelection().setBaseAndExtent(anchorNode, anchorOffset, focusNode, focusOffset);
}

/** Returns `make`, changed to give the same element again for the same arguments. */
export function cached(make) {
  const made = new Map();
  return (...values) => {
    const key = JSON.stringify(values);
    if (!made.has(key)) made.set(key, make(...values));
    return made.get(key);
  };
}

/** Show the start of a long text, and a button that unfolds the rest and folds it again. */
export function excerpt(selector, text) {
  const start = text.slice(0, LONG).split("\n", MOST_LINES).join("\n");
  if (text.length < start.length + 100) return el(selector, text);
  const shown = el("span");
  const toggle = button(".link.fold", "", () => {
    const unfolds = toggle.ariaExpanded === "false";
    const scroller = toggle.closest("main, dialog .body");
    const { scrollTop } = scroller;
    show(unfolds);
    // Left to itself, the browser may keep the button in view, which is now at the text's end.
    if (unfolds) scroller.scrollTop = scrollTop;
    else toggle.scrollIntoView({ block: "nearest" });
  });
  function show(whole) {
    shown.textContent = whole ? text : `${start.toWellFormed()}…`;
    toggle.ariaExpanded = whole;
    toggle.textContent = whole
      ? t`Show less`
      : t`Show all ${text.length.toLocaleString("en")} characters`;
  }
  show(false);
  return el(selector, shown, toggle);
}

/** Not by `navigator.clipboard`, which a page lacks if it came by plain HTTP from another machine. */
export function copyButton(text) {
  const copy = button(".link.copy", t`Copy`, () => {
    const field = el("textarea", { value: text, readOnly: true });
    copy.after(field);
    field.select();
    copy.textContent = document.execCommand("copy") ? t`Copied` : t`The browser would not copy it`;
    field.remove();
    copy.focus({ preventScroll: true });
    setTimeout(() => (copy.textContent = t`Copy`), COPIED_MS);
  });
  return Object.assign(copy, { title: t`Copy the text as it was written` });
}

/** Open a modal dialog, which is thrown away when it closes. */
export function showDialog(selector, title, ...children) {
  const dialog = el(`dialog${selector}`, { ariaLabel: title }, el("h2", title), ...children);
  dialog.addEventListener("close", () => dialog.remove());
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

export const problem = (error) => el("p.problem", { role: "alert" }, error.message);

/** Do something on a person's behalf: lock the controls meanwhile, and say if it failed. */
export async function attempt(container, action) {
  if (container.ariaBusy) return;
  container.querySelector(":scope > .problem")?.remove();
  container.ariaBusy = "true";
  try {
    await action();
  } catch (error) {
    container.append(problem(error));
  } finally {
    container.ariaBusy = null;
  }
}
