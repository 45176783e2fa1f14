// The text on the page, by paragraph and speaker, and the mark on the word that is being played.

import { clock, element } from "./dom.js";

const DOUBTFUL_BELOW = 0.6;
const PARAGRAPH_PAUSE_SECONDS = 2;
const PARAGRAPH_CHARACTERS = 500;
const COLOURS = 6;

export class TranscriptView {
  #segments = []; // in order
  #elements = new Map(); // by a segment's id: { element, segment as it is drawn there }
  #structure = "";
  #now = null;
  #turn = null;

  constructor(box) {
    this.box = box;
  }

  clear() {
    this.box.replaceChildren();
    [this.#segments, this.#elements, this.#structure, this.#turn] = [[], new Map(), "", null];
  }

  // Only what has changed is drawn again, so that an hour of text stays smooth.
  show(segments, isEditable) {
    this.#segments = segments;
    const structure = JSON.stringify(segments.map(({ id, speaker }) => [id, speaker || ""]));
    if (structure !== this.#structure) this.#arrange(isEditable);
    this.#structure = structure;
    for (const segment of segments) this.#draw(segment);
  }

  elementOf(id) {
    return this.#elements.get(id)?.element;
  }

  idAt(node) {
    const found = node?.closest?.(".segment");
    return found ? Number(found.dataset.id) : undefined;
  }

  addLive(turn, text) {
    if (turn !== this.#turn) this.box.append(element("p", { dir: "auto" }));
    this.box.lastElementChild.append(text);
    this.#turn = turn;
    this.box.scrollTop = this.box.scrollHeight;
  }

  follow(seconds, isPlaying) {
    const hasBegun = (start) => start <= seconds + 0.005;
    const own = this.elementOf(this.#segments.findLast(({ start }) => hasBegun(start))?.id);
    const word = [...(own?.children ?? [])].findLast(({ dataset }) => hasBegun(Number(dataset.start)));
    if (word === this.#now) return;
    this.#now?.classList.remove("now");
    (this.#now = word)?.classList.add("now");
    // The text must not scroll away under someone who is typing.
    if (isPlaying && word && this.idAt(document.activeElement) === undefined) this.reveal(word);
  }

  reveal(target) {
    const [inner, outer] = [target, this.box].map((part) => part.getBoundingClientRect());
    if (inner.top < outer.top || inner.bottom > outer.bottom) this.box.scrollTop += inner.top - outer.top - 60;
  }

  #arrange(isEditable) {
    const focused = this.elementOf(this.idAt(document.activeElement));
    const speakers = [...new Set(this.#segments.map(({ speaker }) => speaker))];
    const paragraphs = [];
    let [last, length] = [null, 0];
    for (const segment of this.#segments) {
      const isNewTurn = (segment.speaker || "") !== (last?.speaker || "");
      if (!last || isNewTurn || length > PARAGRAPH_CHARACTERS || segment.start - last.end > PARAGRAPH_PAUSE_SECONDS) {
        paragraphs.push(this.#paragraph(segment, speakers.indexOf(segment.speaker) % COLOURS, isEditable));
        length = 0;
      }
      if (!this.#elements.has(segment.id)) {
        const made = element("span", { className: "segment", spellcheck: false });
        Object.assign(made, isEditable && { contentEditable: "plaintext-only", tabIndex: -1 });
        made.dataset.id = segment.id;
        this.#elements.set(segment.id, { element: made });
      }
      const isUnspaced = /[\u3000-\u9fff\uff00-\uff65]$/.test(last?.text);
      paragraphs.at(-1).lastChild.append(length && !isUnspaced ? " " : "", this.elementOf(segment.id));
      [last, length] = [segment, length + segment.text.length + 1];
    }
    const { scrollTop } = this.box;
    this.box.replaceChildren(...paragraphs);
    this.box.scrollTop = scrollTop;
    focused?.focus({ preventScroll: true });
  }

  #paragraph({ speaker, start, language }, colour, isEditable) {
    const time = element("button", { className: "time", tabIndex: -1, ariaLabel: `Go to ${clock(start)}` });
    Object.assign(time.dataset, { start, label: clock(start) }); // a label is no part of the text
    const who = element(isEditable ? "button" : "b", { className: `speaker colour-${colour}`, tabIndex: -1 }, speaker);
    const text = element("p", { dir: "auto", lang: language ?? "" });
    return element("div", { className: "paragraph" }, element("div", {}, ...(speaker ? [who] : []), time), text);
  }

  #draw(segment) {
    const drawn = this.#elements.get(segment.id);
    const text = segment.text.trim();
    // Drawing would move the caret, and wipe out what has been typed since.
    const isTyped = drawn.element === document.activeElement && drawn.element.dataset.typed;
    if (drawn.segment === segment || isTyped) return;
    drawn.segment = segment;
    const words = segment.words ?? (text ? [{ word: text, start: segment.start }] : []);
    drawn.element.replaceChildren(...words.flatMap((word) => [word.word.match(/^\s*/)[0], wordElement(word)]));
  }

  // After typing, the element no longer shows what was drawn in it.
  forget(id) {
    delete this.elementOf(id).dataset.typed;
    this.#elements.get(id).segment = null;
  }
}

function wordElement({ word, start, probability }) {
  const made = element("span", { className: "word" }, word.trimStart());
  made.dataset.start = start;
  if (probability < DOUBTFUL_BELOW) {
    made.classList.add("doubtful");
    made.title = `${Math.round(100 * probability)}% sure`;
  }
  return made;
}
