// Shows whether every edit has been saved, and asks which version stays where two conflict.

import { clearError, showError } from "./alerts.js";
import { $, element, setText, show } from "./dom.js";

let shown = []; // the conflicts

export function setUpSaving(editor) {
  for (const side of ["mine", "theirs"]) $(side).onclick = () => editor.draft.resolve(side);
}

// `nameOf` gives a recording's name by its job's id.
export function showSaving({ draft, hasUnfinishedText }, unsaved, nameOf) {
  const stuck = unsaved.find(({ error, conflicts }) => error || conflicts.length);
  const cause = stuck?.error?.message ?? "Open it, and choose between two versions.";
  if (stuck && stuck !== draft) showError(new Error(`Your edits of ${nameOf(stuck.id)} are not saved yet. ${cause}`), "saving");
  else stuck?.error ? showError(stuck.error, "saving") : clearError("saving");
  show($("tools"), draft);
  show($("conflict"), draft?.conflicts.length, $("transcript"));
  if (!draft) return;
  // Not `disabled`, which would drop the focus.
  $("undo").ariaDisabled = !draft.canUndo;
  $("redo").ariaDisabled = !draft.canRedo;
  setText($("saved"), stuck ? "Not saved yet" : unsaved.length || hasUnfinishedText ? "Saving" : "Saved");
  if (shown === draft.conflicts) return;
  shown = draft.conflicts;
  const cell = (text) => element("td", { dir: "auto" }, text || "(removed)");
  $("versions").replaceChildren(...shown.map(({ mine, theirs }) => element("tr", {}, cell(mine), cell(theirs))));
}
