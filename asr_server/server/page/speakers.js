// The dialog that gives some text to a speaker, or renames one. It offers to remember the voice.

import { showError } from "./alerts.js";
import { $, show } from "./dom.js";
import { placeOf, textOf, withSpeaker } from "./sentences.js";
import { tidy } from "./words.js";

export function setUpSpeakers(editor, voices) {
  const dialog = $("speaker-dialog");

  // Enter presses the first button, which is the `likeliest`.
  function ask(likeliest) {
    const { draft } = editor;
    const [from, to] = editor.selection;
    const { speaker } = draft.doc[placeOf(draft.doc, from.id)];
    const names = new Set([...draft.doc.map((sentence) => sentence.speaker), ...voices.names].filter(Boolean));
    $("known-speakers").replaceChildren(...[...names].map((name) => new Option(name)));
    Object.assign($("speaker-name"), { value: "", placeholder: speaker });
    $("speaker-all").textContent = speaker ? `Rename ${speaker} everywhere` : "All text with no speaker";
    $("speaker-selection").textContent = isCaret(from, to) ? "This sentence" : "The selected words";
    show($("speaker-selection"), likeliest === "selection");
    for (const button of dialog.querySelectorAll("button")) button.className = button.value === likeliest ? "primary" : "";
    $("speaker-all").parentNode.prepend($(`speaker-${likeliest}`));
    [dialog.returnValue, $("remember").checked] = ["", false];
    const goBack = editor.bookmark();
    dialog.onclose = () => {
      if (draft !== editor.draft) return;
      goBack();
      const name = tidy($("speaker-name").value);
      const doc = name && dialog.returnValue && changed(editor, dialog.returnValue, name);
      if (doc) editor.apply(doc);
      if (doc && $("remember").checked) draft.save().then(() => voices.remember(name, draft.id)).catch(showError);
    };
    dialog.showModal();
  }

  editor.view.box.addEventListener("click", ({ target }) => {
    if (!editor.draft || !target.matches("button.speaker")) return;
    editor.focus({ id: editor.view.idAt(target), offset: 0 });
    ask("all");
  });
  $("set-speaker").onclick = () => ask("selection");
}

const isCaret = (from, to) => from.id === to.id && from.offset === to.offset;

function changed({ draft: { doc }, selection: [from, to] }, scope, name) {
  let [first, last] = Array(2).fill(placeOf(doc, from.id));
  const { speaker } = doc[first];
  if (scope === "all") {
    const merges = speaker && speaker !== name && doc.some((sentence) => sentence.speaker === name);
    if (merges && !confirm(`Merge ${speaker} and ${name} into one speaker, throughout?`)) return null;
    return doc.map((sentence) => (sentence.speaker === speaker ? { ...sentence, speaker: name } : sentence));
  }
  if (scope === "selection" && !isCaret(from, to)) return withSpeaker(doc, from, to, name);
  while (scope === "turn" && doc[first - 1]?.speaker === speaker) first--;
  while (scope === "turn" && doc[last + 1]?.speaker === speaker) last++;
  return withSpeaker(doc, { id: doc[first].id, offset: 0 }, { id: doc[last].id, offset: textOf(doc[last]).length }, name);
}
