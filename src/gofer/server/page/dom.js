// Building elements. A string always becomes a text node, so no text can turn into markup.

const LONG = 700;
const MOST_LINES = 10;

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

/** Show the start of a long text, and a button for the rest. */
export function excerpt(selector, text) {
  const start = text.slice(0, LONG).split("\n", MOST_LINES).join("\n");
  if (text.length < start.length + 100) return el(selector, text);
  const box = el(selector, { tabIndex: -1 }, `${start}… `);
  box.append(
    button(".link", `Show all ${text.length.toLocaleString("en")} characters`, () => {
      box.replaceChildren(text);
      box.focus({ preventScroll: true });
    }),
  );
  return box;
}

/** Do something on a person's behalf: lock the controls meanwhile, and say if it failed. */
export async function attempt(container, action) {
  if (container.ariaBusy) return;
  container.querySelector(":scope > .problem")?.remove();
  container.ariaBusy = "true";
  try {
    await action();
  } catch (error) {
    container.append(el("p.problem", { role: "alert" }, error.message));
  } finally {
    container.ariaBusy = null;
  }
}
