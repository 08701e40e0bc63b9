// Files: those that a run holds, and those that are about to go with a question.

import { getBlob, runPath } from "./api.js";
import { attempt, button, el } from "./dom.js";
import { t } from "./language.js";

/** Not SVG, which can hold scripts. */
const PICTURES = /^image\/(png|jpeg|gif|webp)$/;

/** The files in each box, by its name. They last until they are sent, or the page is reloaded. */
const attached = new Map();

const fileOf = (runId, digest) => getBlob(runPath(runId, `/files/${digest}`));

/** A run's files, to be sent again. */
export const copiesOf = (runId, files) =>
  Promise.all(
    files.map(
      async ({ digest, media_type, name }) =>
        new File([await fileOf(runId, digest)], name ?? media_type, { type: media_type }),
    ),
  );

/** A button that saves each file, and shows it too if it is a picture. */
export function fileList(runId, files = []) {
  if (!files.length) return null;
  const list = el("div.files");
  for (const { digest, media_type, name } of files) {
    // Through a blob, since a plain link could not send the token.
    const fetchUrl = async () => URL.createObjectURL(await fileOf(runId, digest));
    const save = button(".file", name ?? media_type, () =>
      attempt(list, async () => {
        const href = await fetchUrl();
        el("a", { href, download: name ?? media_type.replace("/", ".") }).click();
        URL.revokeObjectURL(href);
      }),
    );
    list.append(save);
    if (!PICTURES.test(media_type)) continue;
    const picture = el("img", { alt: "", onload: () => URL.revokeObjectURL(picture.src) });
    save.prepend(picture);
    fetchUrl().then(
      (url) => (picture.src = url),
      () => picture.remove(),
    );
  }
  return list;
}

export class Attachments {
  element = el("div.files");
  picker = el("input", { type: "file", multiple: true });
  button = button(".quiet", t`Attach`, () => this.picker.click());

  /** Files can be picked, pasted into `form`, or dropped anywhere. */
  constructor(name, form) {
    this.name = name;
    this.set(this.files);
    const add = (files) => this.set([...this.files, ...files]);
    this.picker.onchange = () => {
      add(this.picker.files);
      this.picker.value = "";
    };
    form.addEventListener("files", ({ detail }) => add(detail));
    form.onpaste = (event) => {
      const { files, types } = event.clipboardData;
      // Cells copied from a spreadsheet come as text and as a picture, and the text is meant.
      if (!files.length || types.includes("text/plain")) return;
      event.preventDefault();
      add(files);
    };
  }

  get files() {
    return attached.get(this.name) ?? [];
  }

  set(files) {
    attached.set(this.name, files);
    const chip = (file) => {
      const remove = () => this.set(files.filter((each) => each !== file));
      const element = button(".file", `${file.name} ×`, remove);
      return Object.assign(element, { ariaLabel: t`Remove ${file.name}` });
    };
    this.element.replaceChildren(...files.map(chip));
  }

  /** The files as the runs API takes them. */
  read() {
    return Promise.all(this.files.map(encode));
  }
}

function encode(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    const about = { name: file.name, media_type: file.type || "application/octet-stream" };
    reader.onload = () => resolve({ ...about, data: reader.result.split(",").at(-1) });
    reader.onerror = () => reject(new Error(t`${file.name} cannot be read. Attach it again.`));
    reader.readAsDataURL(file);
  });
}

// The browser would open a dropped file. It goes to the box under it, or else the foremost one.
for (const type of ["dragover", "drop"]) {
  addEventListener(type, (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    const boxes = [...document.querySelectorAll(".ask")].filter((box) => box.checkVisibility());
    const box = event.target.closest(".ask") ?? boxes.at(-1);
    if (!box) event.dataTransfer.dropEffect = "none";
    if (type !== "drop") return;
    box?.dispatchEvent(new CustomEvent("files", { detail: event.dataTransfer.files }));
  });
}
