// The dialog that renames a speaker, or gives a paragraph or a sentence to another.

import { $ } from "./dom.js";

export function setUpSpeakers(editor) {
  const dialog = $("speaker-dialog");

  function ask(id, isSentence) {
    editor.finishTyping();
    const { draft, view } = editor;
    const segments = [...draft.segments.values()];
    const speaker = draft.segments.get(id).speaker || "";
    const scopes = {
      all: segments.filter((segment) => (segment.speaker || "") === speaker).map((segment) => segment.id),
      paragraph: [...view.elementOf(id).parentNode.children].map(view.idAt),
      sentence: [id],
    };
    const names = new Set(segments.map((segment) => segment.speaker).filter(Boolean));
    $("known-speakers").replaceChildren(...[...names].map((name) => new Option(name)));
    Object.assign($("speaker-name"), { value: "", placeholder: speaker });
    $("speaker-all").textContent = speaker ? `Rename ${speaker} everywhere` : "All text with no speaker";
    $("speaker-sentence").hidden = !isSentence;
    dialog.returnValue = "";
    dialog.onclose = () => {
      const name = $("speaker-name").value.trim();
      draft.change((scopes[dialog.returnValue] ?? []).map((each) => ({ id: each, speaker: name })));
      editor.focus(id, false);
    };
    dialog.showModal();
  }

  editor.view.box.addEventListener("click", ({ target }) => {
    if (target.matches("button.speaker")) ask(editor.view.idAt(target.closest(".paragraph").querySelector(".segment")));
  });
  $("set-speaker").onclick = () => ask(editor.lastId ?? editor.draft.segments.keys().next().value, true);
}
