// Editing a turn's question, or asking it again. The new run takes the turn's place.

import { get, runPath } from "./api.js";
import { AskBox } from "./ask.js";
import { button, el, showDialog } from "./dom.js";
import { copiesOf } from "./files.js";
import { t } from "./language.js";

/** `later` is how many turns come after it. */
export async function showEditor({ id, conversation }, later) {
  const { question, attachments } = await get(runPath(id));
  const box = new AskBox(t`Your question`, { conversation, replaces: id }, `in place of ${id}`);
  box.text.value ||= question;
  if (!box.attachments.files.length) box.attachments.set(await copiesOf(id, attachments));
  const dialog = showDialog(
    ".small.editor",
    t`Edit or regenerate`,
    el("p", t`A new answer replaces this turn. What its calls did is not undone.`),
    later && el("p.warning", t`The ${later} later turn(s) will leave the conversation too.`),
    box.element,
  );
  const close = () => dialog.close();
  box.send.before(button(".quiet", t`Close`, close));
  addEventListener("hashchange", close, { once: true });
}
