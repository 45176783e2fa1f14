// Typing in the transcript, undoing, and the state of saving.

import { clearError, showError } from "./alerts.js";
import { $, setText, show } from "./dom.js";

const PAUSE_MS = 600; // of typing, which makes an edit
const MOST_PASTED = 2000; // characters in a segment. The server refuses much more

export class Editor {
  draft = null;
  lastId = undefined; // the segment that had the caret
  #timer = null;
  #typedIn = null;
  #listening = null;

  constructor(view) {
    this.view = view;
    const { box } = view;
    box.addEventListener("input", (event) => this.#typed(event));
    box.addEventListener("paste", (event) => {
      const present = event.target.closest(".segment")?.textContent ?? "";
      if ((present + event.clipboardData.getData("text")).length < MOST_PASTED) return clearError();
      event.preventDefault();
      showError(new Error("That is too much for one sentence. Paste it in parts, each where it is spoken."));
    });
    box.addEventListener("compositionend", (event) => this.#typed(event));
    box.addEventListener("focusin", ({ target }) => (this.lastId = view.idAt(target) ?? this.lastId));
    // A focus that is lost to a redrawing must not draw again in the middle of it.
    box.addEventListener("focusout", () => queueMicrotask(() => this.finishTyping()));
    box.addEventListener("keydown", (event) => this.#move(event));
    document.addEventListener("keydown", (event) => this.#undoByKey(event));
    addEventListener("pagehide", () => this.finishTyping());
    $("undo").onclick = () => this.#replay("undo");
    $("redo").onclick = () => this.#replay("redo");
    $("mine").onclick = () => this.draft.resolve(true);
    $("theirs").onclick = () => this.draft.resolve(false);
  }

  get isSaved() {
    return !this.#timer && (this.draft?.isSaved ?? true);
  }

  use(draft) {
    this.finishTyping();
    this.#listening?.abort();
    const { signal } = (this.#listening = new AbortController());
    [this.draft, this.lastId] = [draft, undefined];
    draft?.addEventListener("segments", () => this.#draw(), { signal });
    draft?.addEventListener("state", () => this.#showState(), { signal });
    if (draft) this.#draw();
    this.#showState();
  }

  finishTyping() {
    if (!this.#typedIn) return;
    this.#commit();
    this.view.forget(this.view.idAt(this.#typedIn));
    this.#typedIn = null;
    this.#draw();
  }

  focus(id, atEnd = true) {
    const target = this.view.elementOf(id);
    if (!target) return;
    target.focus({ preventScroll: true });
    getSelection().collapse(target, atEnd ? target.childNodes.length : 0);
    this.view.reveal(target);
  }

  #typed({ target, isComposing }) {
    this.#typedIn = target.closest(".segment");
    this.#typedIn.dataset.typed = "yes";
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => isComposing || this.#commit(), PAUSE_MS);
    this.#showState();
  }

  #commit() {
    if (!this.#timer) return;
    clearTimeout(this.#timer);
    this.#timer = null;
    const text = this.#typedIn.textContent.replace(/\s+/g, " ").trim();
    this.draft.change([{ id: this.view.idAt(this.#typedIn), text }]);
  }

  #draw() {
    this.view.show([...this.draft.segments.values()], true);
  }

  #showState() {
    const { draft } = this;
    show($("tools"), draft?.segments.size);
    show($("conflict"), draft?.conflicts.length, this.view.box);
    draft?.error ? showError(draft.error, "saving") : clearError("saving");
    if (!draft) return;
    // Not `disabled`, which would drop the focus.
    $("undo").ariaDisabled = !draft.canUndo && !this.#timer;
    $("redo").ariaDisabled = !draft.canRedo;
    const isStuck = draft.error || draft.conflicts.length;
    setText($("saved"), this.isSaved ? "Saved" : isStuck ? "Not saved yet" : "Saving");
  }

  #replay(action) {
    const isTyping = this.view.idAt(document.activeElement) !== undefined;
    this.finishTyping();
    const id = this.draft[action]();
    if (id !== undefined) isTyping ? this.focus(id) : this.view.reveal(this.view.elementOf(id));
  }

  #undoByKey(event) {
    const key = event.key?.toLowerCase();
    if (!this.draft || !(event.ctrlKey || event.metaKey) || event.target.closest("input")) return;
    if (key !== "z" && key !== "y") return;
    event.preventDefault();
    this.#replay(key === "y" || event.shiftKey ? "redo" : "undo");
  }

  // Each sentence is a field of its own, so the caret is carried from one to the next.
  #move(event) {
    if (!this.draft || event.isComposing) return;
    const [id, ids] = [this.view.idAt(event.target), [...this.draft.segments.keys()]];
    const step = event.key === "Enter" ? (event.shiftKey ? -1 : 1) : id !== undefined && edgeStep(event);
    if (!step) return;
    event.preventDefault();
    this.focus(id === undefined ? (this.lastId ?? ids[0]) : ids[ids.indexOf(id) + step], step < 0);
  }
}

function edgeStep({ key, target, shiftKey }) {
  const selection = getSelection();
  if (shiftKey || !selection.isCollapsed || !key.startsWith("Arrow")) return 0;
  const before = new Range();
  before.setStart(target, 0);
  before.setEnd(selection.focusNode, selection.focusOffset);
  const forward = target.matches(":dir(rtl)") ? "ArrowLeft" : "ArrowRight";
  if (key === forward || key === "ArrowDown") return before.toString() === target.textContent ? 1 : 0;
  return before.toString() ? 0 : -1;
}
