// Talking to the server. Addresses are relative, so that the app can be mounted anywhere.

import { byId } from "./dom.js";

export const sleep = (seconds) => new Promise((wake) => setTimeout(wake, seconds * 1000));

export const runPath = (id, rest = "") => `runs/${encodeURIComponent(id)}${rest}`;

export const get = async (path, signal) => parse(await (await send(path, { signal })).text());

export async function post(path, body = {}) {
  const headers = { "Content-Type": "application/json" };
  const response = await send(path, { method: "POST", headers, body: JSON.stringify(body) });
  return parse(await response.text());
}

/** Yield a run's events in batches, until it ends or pauses. `EventSource` cannot send a token. */
export async function* follow(id, lastEventId, signal) {
  const headers = { "Last-Event-ID": lastEventId };
  const response = await send(runPath(id, "/events"), { headers, signal });
  if (response.status === 204) return;
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let read = await reader.read(); !read.done; read = await reader.read()) {
    const blocks = (rest + read.value).split("\n\n");
    rest = blocks.pop();
    yield blocks.flatMap((block) => {
      const [, position, data] = block.match(/^(?:id: (\d+)\n)?data: (.*)/s) ?? [];
      return data ? [{ scope: [], ...parse(data), position: position && Number(position) }] : [];
    });
  }
}

async function send(path, options) {
  while (true) {
    const token = sessionStorage.getItem("gofer-token");
    const headers = { ...options.headers, ...(token && { Authorization: `Bearer ${token}` }) };
    const response = await fetch(path, { ...options, headers });
    if (response.ok) return response;
    if (response.status === 401) {
      await askForToken(Boolean(token));
      continue;
    }
    const body = await response.json().catch(() => null);
    const error = new Error(body?.error?.message ?? `The server answered ${response.status}.`);
    throw Object.assign(error, { status: response.status });
  }
}

async function askForToken(refused) {
  const dialog = byId("sign-in");
  byId("sign-in-hint").textContent = refused
    ? "That token was refused. Enter the server's GOFER_TOKEN."
    : "Enter the server's GOFER_TOKEN. It is kept until you close this tab.";
  if (!dialog.open) dialog.showModal();
  await new Promise((resolve) => dialog.addEventListener("close", resolve, { once: true }));
  sessionStorage.setItem("gofer-token", dialog.querySelector("input").value.trim());
}

/** Read the store's JSON. Long whole numbers, such as ids, keep every digit. */
function parse(text) {
  if (!/(?<![.\d])\d{16}|"\$type": ?"(?:dict|float)"/.test(text)) return JSON.parse(text);
  return JSON.parse(text, (key, value, context) => {
    if (value?.$type === "dict") return Object.fromEntries(value.value);
    if (value?.$type === "float") return value.value;
    const rounded = Number.isInteger(value) && !Number.isSafeInteger(value);
    return rounded && context ? JSON.rawJSON(context.source) : value;
  });
}
