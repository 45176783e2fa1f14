// Typing in the transcript. The browser says what the person means, and the document is changed
// and drawn. Only an input method may change the page by itself.

import { clearError, showError } from "./alerts.js";
import { $ } from "./dom.js";
import { followed, join, placeOf, slice, splice, textOf } from "./sentences.js";
import { typed } from "./words.js";

const MOST_CHARACTERS = 10_000; // in a sentence. The server refuses much more
const MOST_PASTED_LINES = 2000;

export class Editor {
  draft = null;
  typedAt = -Infinity;
  #range = null; // the last selection in the text, as [anchor, focus]. It outlasts the focus
  #typedTo = null; // where the last edit left the caret
  #clipboard = null; // what was last cut or copied here: { text, lines }
  #composing = null; // the id of the sentence that an input method is at work in
  #listening = null;

  constructor(view) {
    this.view = view;
    const on = (kind, handle) => view.box.addEventListener(kind, (event) => this.draft && handle(event));
    on("beforeinput", (event) => this.#input(event));
    on("input", () => !this.#isComposing && this.#readBack(this.selection[0].id));
    on("compositionstart", () => this.#startComposing());
    on("compositionend", () => this.#readBack(this.#composing));
    on("copy", (event) => this.#copy(event));
    on("cut", (event) => this.#copy(event) || this.replace(...this.selection, [{ letters: [] }]));
    on("paste", (event) => this.#paste(event));
    on("dragstart", (event) => event.preventDefault());
    on("keydown", (event) => this.#joinByKey(event));
    document.addEventListener("selectionchange", () => this.#noteSelection());
    document.addEventListener("keydown", (event) => this.#undoByKey(event));
    $("undo").onclick = () => this.#replay("undo");
    $("redo").onclick = () => this.#replay("redo");
  }

  // Whether an input method's text is on the page, and not yet in the draft.
  get hasUnfinishedText() {
    const sentence = this.view.doc.find(({ id }) => id === this.#composing);
    return Boolean(sentence) && this.view.lineOf(sentence.id)?.textContent !== textOf(sentence);
  }

  // [from, to], in order.
  get selection() {
    this.#noteSelection();
    const { doc } = this.view;
    const [anchor, focus] = this.#range ?? Array(2).fill({ id: doc[0].id, offset: 0 });
    const order = placeOf(doc, anchor.id) - placeOf(doc, focus.id) || anchor.offset - focus.offset;
    return order > 0 ? [focus, anchor] : [anchor, focus];
  }

  use(draft) {
    if (this.#isComposing) this.#readBack(this.#composing);
    this.#listening?.abort();
    const { signal } = (this.#listening = new AbortController());
    [this.draft, this.#range, this.#clipboard] = [draft, null, null];
    if (!draft) return;
    draft.addEventListener("document", () => !this.#isComposing && this.#draw(), { signal });
    this.view.box.contentEditable = "true";
    this.#draw();
  }

  // With no `caret`, the selection stays with its words.
  apply(doc, caret, isTyping = false) {
    const [from] = this.selection;
    const old = new Set(this.draft.doc);
    if (doc.some((sentence) => !old.has(sentence) && textOf(sentence).length > MOST_CHARACTERS)) {
      return showError(new Error("That is too much for one sentence. Split it with Enter, or paste it in parts."));
    }
    clearError();
    this.draft.change(doc, [from, caret ?? followed(this.view.doc, doc, from)], isTyping);
    this.#draw(caret && followed(doc, this.draft.doc, caret));
  }

  replace(from, to, lines, isTyping) {
    const goesOn = to.id === this.#typedTo?.id && to.offset === this.#typedTo.offset;
    const { doc, caret } = splice(this.draft.doc, from, to, lines, this.draft.original, goesOn);
    [this.typedAt, this.#typedTo] = [performance.now(), caret];
    this.apply(doc, caret, isTyping);
  }

  focus(from, to = from) {
    this.view.box.focus({ preventScroll: true });
    this.#select([from, to]);
  }

  // Returns what brings the focus and this selection back. A dialog that closes may move it.
  bookmark() {
    const [doc, range] = [this.view.doc, this.selection];
    return () => this.focus(...range.map((position) => followed(doc, this.view.doc, position)));
  }

  // The time of the word at the caret.
  timeAtCaret() {
    const [{ id, offset }] = this.selection;
    const sentence = this.view.doc[placeOf(this.view.doc, id)];
    let end = 0;
    return (sentence.words.find(({ word }) => (end += word.length) > offset) ?? sentence.words.at(-1) ?? sentence).start;
  }

  get #isComposing() {
    return this.#composing !== null;
  }

  get #hasFocus() {
    return document.activeElement === this.view.box;
  }

  #noteSelection() {
    const { anchorNode, anchorOffset, focusNode, focusOffset } = getSelection();
    if (!this.draft || this.#isComposing || !this.#hasFocus || !this.view.doc.length) return;
    const range = [[anchorNode, anchorOffset], [focusNode, focusOffset]].map(([node, at]) => node && this.view.positionAt(node, at));
    if (range.every(Boolean)) this.#range = range;
  }

  #select(range) {
    this.#range = range;
    if (this.#hasFocus) getSelection().setBaseAndExtent(...range.flatMap((position) => this.view.pointAt(position)));
  }

  #draw(caret) {
    const { view, draft } = this;
    if (!caret) this.#noteSelection();
    const range = caret ? [caret, caret] : this.#range?.map((position) => followed(view.doc, draft.doc, position));
    view.show(draft.doc);
    if (range) this.#select(range);
    if (!caret) return;
    const line = view.lineOf(caret.id);
    view.reveal(line.textContent ? view.rangeOf({ ...caret, offset: Math.max(0, caret.offset - 1) }, { ...caret, offset: caret.offset + 1 }) : line);
  }

  #input(event) {
    const kind = event.inputType;
    if (!event.cancelable || kind.includes("Composition")) return;
    event.preventDefault();
    if (kind.startsWith("history")) return this.#replay(kind === "historyUndo" ? "undo" : "redo");
    let [from, to] = this.selection;
    const [target] = event.getTargetRanges();
    const isCaret = from.id === to.id && from.offset === to.offset;
    if (kind.startsWith("delete") && isCaret && this.#joins(kind.endsWith("Backward"))) return;
    if (target && (kind === "insertReplacementText" || (kind.startsWith("delete") && isCaret))) {
      const [start, end] = [this.view.positionAt(target.startContainer, target.startOffset), this.view.positionAt(target.endContainer, target.endOffset)];
      from = start?.id === from.id ? start : { ...from, offset: 0 };
      to = end?.id === to.id ? end : { ...to, offset: this.view.lineOf(to.id).textContent.length };
    }
    const text = event.data ?? event.dataTransfer?.getData("text/plain") ?? "";
    if (kind === "insertParagraph" || kind === "insertLineBreak") this.replace(from, to, linesOf("\n"));
    else if (kind.startsWith("delete")) this.replace(from, to, linesOf(""), true);
    else if (kind.startsWith("insert") && kind !== "insertFromDrop") this.replace(from, to, linesOf(text), true);
  }

  // At a line's edge, some browsers find nothing to delete, and send no input.
  #joinByKey(event) {
    if (event.isComposing || !["Backspace", "Delete"].includes(event.key) || !getSelection().isCollapsed) return;
    if (this.#joins(event.key === "Backspace")) event.preventDefault();
  }

  // Whether the caret is at that edge of its sentence. If so, the sentence is joined to its neighbour.
  #joins(isBackward) {
    const [{ id, offset }] = this.selection;
    const { doc, original } = this.draft;
    const place = placeOf(doc, id);
    if (offset !== (isBackward ? 0 : textOf(doc[place]).length)) return false;
    const first = isBackward ? place - 1 : place;
    if (first >= 0 && first + 1 < doc.length) this.apply(...Object.values(join(doc, first, original)));
    return true;
  }

  #startComposing() {
    const [from, to] = this.selection;
    if (from.id !== to.id) this.replace(from, to, linesOf(""), true);
    this.#composing = this.selection[0].id;
  }

  // Takes in what the browser has done to a line. Others' edits may have come in meanwhile.
  #readBack(id) {
    const { view, draft } = this;
    this.#composing = null;
    if (!view.lineOf(id)) return;
    const [old, now] = [textOf(view.doc[placeOf(view.doc, id)]), view.lineOf(id).textContent];
    const caret = view.positionAt(getSelection().focusNode, getSelection().focusOffset);
    let [head, tail] = [0, 0];
    const mostTail = Math.min(old.length, now.length - (caret?.id === id ? caret.offset : 0));
    while (tail < mostTail && old.at(-1 - tail) === now.at(-1 - tail)) tail++;
    while (head < Math.min(old.length, now.length) - tail && old[head] === now[head]) head++;
    const [from, to] = [head, old.length - tail].map((offset) => followed(view.doc, draft.doc, { id, offset }));
    view.forget(id);
    this.#draw(from);
    if (old !== now) this.replace(from, to, linesOf(now.slice(head, now.length - tail)), true);
  }

  #copy(event) {
    const lines = slice(this.draft.doc, ...this.selection);
    const text = lines.map(({ letters }) => letters.map((letter) => letter.text).join("")).join("\n");
    event.preventDefault();
    if (!text) return;
    this.#clipboard = { text, lines };
    event.clipboardData.setData("text/plain", text);
  }

  #paste(event) {
    event.preventDefault();
    const text = event.clipboardData.getData("text/plain").replace(/\r\n?/g, "\n");
    const lines = text === this.#clipboard?.text ? this.#clipboard.lines : linesOf(text.replace(/\n+/g, "\n"));
    if (lines.length > MOST_PASTED_LINES || lines.some(({ letters }) => letters.length > MOST_CHARACTERS)) {
      return showError(new Error("That is too much to paste at once. Paste it in parts, each where it is spoken."));
    }
    if (text) this.replace(...this.selection, lines);
  }

  #replay(action) {
    if (!this.#isComposing) this.#draw(this.draft[action]());
  }

  #undoByKey(event) {
    if (!this.draft || !(event.ctrlKey || event.metaKey) || event.altKey || event.target.closest("input")) return;
    // On a layout with no Latin letters, the key's place counts.
    const key = (/^[a-z]$/i.test(event.key) ? event.key : event.code.replace("Key", "")).toLowerCase();
    if (key !== "z" && key !== "y") return;
    event.preventDefault();
    this.#replay(key === "y" || event.shiftKey ? "redo" : "undo");
  }
}

export const linesOf = (text) => text.split("\n").map((line) => ({ letters: typed(line) }));
