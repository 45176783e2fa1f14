// The dialog that sets a sentence's start and end, and the button that takes it back to the original.

import { $ } from "./dom.js";
import { placeOf, retimed } from "./sentences.js";
import { rounded } from "./words.js";

export function setUpTiming(editor, audio) {
  const [dialog, start, end] = ["time-dialog", "start", "end"].map($);
  const check = () => end.setCustomValidity(end.valueAsNumber > start.valueAsNumber ? "" : "The end must follow the start.");
  dialog.oninput = check;
  for (const field of [start, end]) {
    $(`${field.id}-here`).onclick = () => {
      field.value = rounded(audio.currentTime);
      check();
    };
  }

  $("set-times").onclick = () => {
    const { draft } = editor;
    const sentence = draft.doc[placeOf(draft.doc, editor.selection[0].id)];
    [start.value, end.value, dialog.returnValue] = [sentence.start, sentence.end, ""];
    start.max = end.max = draft.original.duration;
    check();
    const goBack = editor.bookmark();
    dialog.onclose = () => {
      if (draft !== editor.draft) return;
      goBack();
      const times = [start, end].map(({ valueAsNumber }) => rounded(valueAsNumber));
      if (dialog.returnValue) editor.apply(retimed(draft.doc, editor.selection[0].id, ...times));
    };
    dialog.showModal();
  };

  $("restore").onclick = () => {
    const { doc, original } = editor.draft;
    const [first, last] = editor.selection.map(({ id }) => placeOf(doc, id));
    editor.apply(original.restored(doc, doc.slice(first, last + 1).map(({ id }) => id)));
    editor.focus(...editor.selection);
  };
}
