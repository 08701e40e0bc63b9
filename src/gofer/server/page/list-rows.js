// The rows of a list in the side pane, which keep their focus and their place as it is refreshed.

import { address, link } from "./address.js";
import { el, setChildren } from "./dom.js";

export class Rows {
  rows = new Map();
  top = 0;

  /** A row's link sets `name` in the address to its id, and makes the `other` changes. */
  constructor(name, label, describe, other = {}) {
    Object.assign(this, { name, describe, other });
    this.list = el("ol.list", { id: `${name}s`, onkeydown: moveFocus });
    this.nav = el("nav", { ariaLabel: label, onscroll: () => (this.top = this.nav.scrollTop) });
  }

  /** A browser forgets how far an element was scrolled once it has left the page. */
  returnToPlace() {
    if (!this.nav.scrollTop) this.nav.scrollTop = this.top;
  }

  draw(items) {
    this.rows = new Map(items.map((item) => [item.id, this.row(item)]));
    setChildren(this.list, [...this.rows.values()].map(({ element }) => element));
  }

  row(item) {
    const { element = el("li", el("a")), drawn } = this.rows.get(item.id) ?? {};
    const anchor = element.firstChild;
    anchor.href = link({ ...this.other, [this.name]: item.id });
    anchor.ariaCurrent = address()[this.name] === item.id ? "page" : null;
    const state = JSON.stringify(item);
    if (state !== drawn) anchor.replaceChildren(...this.describe(item));
    return { element, drawn: state };
  }
}

function moveFocus(event) {
  const side = { ArrowDown: "nextElementSibling", ArrowUp: "previousElementSibling" }[event.key];
  if (!side) return;
  event.preventDefault();
  event.target.closest("li")[side]?.firstChild.focus();
}
