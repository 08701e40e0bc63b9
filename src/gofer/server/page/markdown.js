// A model's Markdown as elements. The server parses it into a tree, with the parser that the
// terminal uses. No HTML is ever parsed here, and no image is loaded.

import { post, sleep } from "./api.js";
import { el } from "./dom.js";
import { t } from "./language.js";

const TAGS = new Set(
  "p br hr em strong s code pre blockquote ul ol li table thead tbody tr th td".split(" "),
);
// Chinese puts no space after an address, so it is a part of one only where a name can begin.
const ADDRESS =
  /(https?:\/\/(?:[\w\p{sc=Latin}.~:/?#@!$&*+,;=%-]|\([\w.,%-]*\)|(?<=[^/]\/|[=#_])\p{L}+)+(?<![.,;:!?*~]))/u;
const WIDE_LETTERS = /[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Hangul}]/gu;
const NARROWEST_CELL = 8;
const MOST_AT_ONCE = 100;
const PAUSE_SECONDS = 0.05;

const waiting = new Set();
let parsing = false;

/** Shows what it is given at once as plain text, and as Markdown as soon as that is parsed. */
export class Markdown {
  element = el("div.markdown.plain");
  text = "";
  /** Settles once it has been parsed, or found to need no parsing. */
  ready = new Promise((resolve) => (this.drawn = resolve));

  constructor(text = "") {
    this.append(text);
    if (!text) this.drawn();
  }

  append(text) {
    if (!text) return;
    this.text += text;
    if (this.element.matches(".plain")) this.element.append(text);
    waiting.add(this);
    if (!parsing) parseWaiting();
  }

  /** Without a tree, it stays plain. */
  draw(tree) {
    this.element.classList.toggle("plain", !tree);
    patch(this.element, el("div", ...(tree?.map((node) => build(node)) ?? [this.text])));
    this.drawn();
  }
}

/** Make an element's contents like another's. What stays keeps its selection and its scrolling. */
function patch(element, wanted) {
  const nodes = [...element.childNodes];
  for (const extra of nodes.slice(wanted.childNodes.length)) extra.remove();
  for (const [index, next] of [...wanted.childNodes].entries()) {
    const node = nodes[index];
    if (!node) element.append(next);
    else if (node.isEqualNode(next)) continue;
    else if (node instanceof Text && next instanceof Text) patchText(node, next.data);
    else if (node.cloneNode().isEqualNode(next.cloneNode())) patch(node, next);
    else node.replaceWith(next);
  }
}

function patchText(node, text) {
  const { data } = node;
  let same = 0;
  while (same < data.length && data[same] === text[same]) same++;
  node.replaceData(same, data.length - same, text.slice(same));
}

/** One request at a time, so a reply that streams fast is parsed no more often than it can be. */
async function parseWaiting() {
  parsing = true;
  await null; // let the rest of this batch of events join the first request
  while (waiting.size) {
    const batch = [...waiting].slice(-MOST_AT_ONCE);
    for (const each of batch) waiting.delete(each);
    const trees = await post("markdown", { texts: batch.map(({ text }) => text) }).catch(() => []);
    batch.forEach((each, index) => each.draw(trees[index]));
    await sleep(PAUSE_SECONDS);
  }
  parsing = false;
}

function build(node, isLiteral = false) {
  if (typeof node === "string") return isLiteral ? node : withLinks(node);
  const { tag, attributes } = node;
  isLiteral ||= ["a", "img", "code", "pre"].includes(tag);
  const children = node.children.map((child) => build(child, isLiteral));
  if (tag === "a") return linkTo(attributes.href, ...children);
  if (tag === "img") return linkTo(attributes.src, t`Image: `, ...children);
  // The question is the heading above these.
  if (/^h[1-6]$/.test(tag)) return el(`h${Math.min(Number(tag[1]) + 2, 6)}`, ...children);
  const element = el(TAGS.has(tag) ? tag : "span", ...children);
  if (attributes.marker) {
    element.style.listStyleType = `"${attributes.marker} "`;
    element.style.marginLeft = `${Math.max(attributes.marker.length - 3, 0)}ch`; // or it is cut off
  }
  if (attributes.language) element.dataset.language = attributes.language;
  if (attributes.style) element.style.textAlign = attributes.style.replace("text-align:", "");
  if (tag === "th" || tag === "td") {
    // Chinese may break anywhere, so a narrow table would give it one character a line.
    const letters = element.textContent.match(WIDE_LETTERS)?.length ?? 0;
    const width = letters && letters + 0.7 * (element.textContent.length - letters);
    element.style.minWidth = `${Math.min(width, NARROWEST_CELL)}em`;
  }
  return tag === "table" ? el("div.wide", element) : element;
}

function withLinks(text) {
  const parts = text.split(ADDRESS).map((part, index) => (index % 2 ? linkTo(part, part) : part));
  const fragment = new DocumentFragment();
  fragment.append(...parts.filter(Boolean));
  return fragment;
}

/** A link shows where it goes, so that it cannot pass for another. */
function linkTo(href, ...children) {
  const url = /^(https?|mailto):/i.test(href) && URL.parse(href);
  if (!url) return el("span", ...children, children[0] !== href && ` (${href})`);
  const link = el("a", { href, title: href, target: "_blank", rel: "noreferrer" }, ...children);
  const place = url.host || url.pathname;
  const isShown = link.textContent.replace(/^https?:\/\/([^/?#]*).*/, "$1") === place;
  return el("span", link, !isShown && el("small", ` (${place})`));
}
