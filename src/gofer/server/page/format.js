// Values as text.

const whole = new Intl.NumberFormat("en");
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });
const clock = new Intl.DateTimeFormat(undefined, { timeStyle: "short" });
const calendar = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });

export const count = (number) => (number < 1e4 ? whole : compact).format(number);

export const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

export function duration(seconds) {
  if (seconds < 1) return `${Math.max(Math.round(seconds * 1000), 0)} ms`;
  if (seconds < 60) return `${seconds.toFixed(1)} s`;
  const minutes = Math.floor(seconds / 60);
  if (minutes < 60) return `${minutes} min ${Math.floor(seconds % 60)} s`;
  return `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}

export function moment(seconds) {
  const date = new Date(seconds * 1000);
  return (date.toDateString() === new Date().toDateString() ? clock : calendar).format(date);
}

export function cost({ cost }) {
  if (cost === null) return "unknown";
  if (cost === 0) return "$0";
  return cost < 0.0001 ? "<$0.0001" : `$${cost.toFixed(cost < 1 ? 4 : 2)}`;
}

export const tokens = (usage) => usage.input_tokens + usage.output_tokens;

export const asText = (value) => (typeof value === "string" ? value : json(value));

/** JSON on one line if it is short. Invisible characters are spelled out, lest they hide a part. */
export function json(value) {
  const tall = JSON.stringify(value ?? null, null, 2);
  const flat = tall.replace(/(?<=[[{])\n *|\n *(?=[\]}])/g, "").replace(/\n */g, " ");
  const spelled = (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return (flat.length <= 100 ? flat : tall).replace(/[\p{Cf}\x7f-\x9f]/gu, (character) =>
    character.split("").map(spelled).join(""),
  );
}
