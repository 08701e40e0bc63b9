// Signing in with the server's token, and out again. The token is kept in this tab only.

import { button, el, showDialog } from "./dom.js";
import { t } from "./language.js";

let asking = null;

export const token = () => sessionStorage.getItem("gofer-token");

/** Requests that are refused at the same time share one dialog. */
export const signIn = (hint) => (asking ??= ask(hint).finally(() => (asking = null)));

export const signOutButton = () =>
  button(".link", t`Sign out`, () => {
    sessionStorage.clear(); // drafts too
    location.replace(location.pathname);
  });

async function ask(hint) {
  hint ??= token()
    ? t`That token was refused. Enter it again.`
    : t`Enter your token. It is kept until you sign out or close this tab.`;
  const input = el("input", {
    type: "password",
    pattern: "[ -~]+",
    autocomplete: "off",
    required: true,
    ariaLabel: t`Token`,
  });
  const form = el("form", { method: "dialog" }, input, el("button.primary", t`Sign in`));
  const dialog = showDialog(".small", t`This server needs a token`, el("p", hint), form);
  await new Promise((resolve) => dialog.addEventListener("close", resolve));
  if (input.validity.valid) sessionStorage.setItem("gofer-token", input.value.trim());
}
