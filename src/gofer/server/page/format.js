// Values as text.

import { language, t } from "./language.js";

/** The latest that a `Date` can hold. */
const LAST_SECOND = 8.64e12;

const locale = navigator.languages.find((tag) => tag.startsWith(language.slice(0, 2)));
const whole = new Intl.NumberFormat(language);
const compact = new Intl.NumberFormat(language, { notation: "compact", maximumFractionDigits: 1 });
const dollars = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const share = new Intl.NumberFormat(language, { style: "percent", maximumFractionDigits: 1 });
const clock = new Intl.DateTimeFormat(locale, { timeStyle: "short" });
const calendar = new Intl.DateTimeFormat(locale, { dateStyle: "medium", timeStyle: "short" });

export const count = (number) => (number < 1e5 ? whole : compact).format(number);

export const percent = (fraction) => share.format(fraction);

/** Join whichever of these facts there are. */
export const facts = (...all) => all.filter(Boolean).join(" · ");

export function duration(seconds) {
  if (seconds < 1) return t`${Math.max(Math.round(seconds * 1000), 0)} ms`;
  if (seconds < 60) return t`${seconds.toFixed(1)} s`;
  const minutes = Math.floor(seconds / 60);
  if (minutes < 60) return t`${minutes} min ${Math.floor(seconds % 60)} s`;
  return t`${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}

export const hookTime = (seconds) => seconds > 0 && t`hooks ${duration(seconds)}`;

export function moment(seconds) {
  const date = new Date(seconds * 1000);
  return (date.toDateString() === new Date().toDateString() ? clock : calendar).format(date);
}

/** What a call waits for, and until when. */
export function waitText({ kind, due }) {
  const when = Number.isFinite(due) && moment(Math.min(due, LAST_SECOND));
  if (kind === "timer") return t`waits until ${when}`;
  const what = kind === "question" ? t`waits for an answer` : t`waits for its result`;
  return when ? t`${what} until ${when}` : what;
}

export function money(cost) {
  if (cost === null) return t`unknown`;
  return `$${cost < 1 ? dollars.format(cost) : cost.toFixed(2)}`;
}

export const tokens = (usage) => usage.input_tokens + usage.output_tokens;

/** All the tokens, and their cost if it is known. */
export const spending = (usage) =>
  facts(t`${count(tokens(usage))} token(s)`, usage.cost && money(usage.cost));

export const STATUSES = {
  running: t`Running`,
  paused: t`Paused`,
  interrupted: t`Interrupted`,
  finished: t`Finished`,
  stopped: t`Stopped`,
  failed: t`Failed`,
};

export const asText = (value) => (typeof value === "string" ? value : json(value));

/** JSON, on one line if it is short. */
export function json(value) {
  const tall = JSON.stringify(value ?? null, null, 2);
  const flat = tall.replace(/(?<=[[{])\n *|\n *(?=[\]}])/g, "").replace(/\n */g, " ");
  return visible(flat.length <= 100 ? flat : tall);
}

/** Spell out the characters that cannot be seen, for they can hide or reorder the others. */
export function visible(text) {
  const spelled = (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return text.replace(/(?![\n\t])[\p{Cc}\p{Cf}\p{Default_Ignorable_Code_Point}]/gu, (character) =>
    character.split("").map(spelled).join(""),
  );
}
