// The text on the page, a line for each sentence, and the mark on the word that is being played.

import { clock, element } from "./dom.js";

const DOUBTFUL_BELOW = 0.6;
const PARAGRAPH_PAUSE_SECONDS = 2;
const COLOURS = 6;
const MARGIN_PIXELS = 40;
const LONG_SENTENCES = 1000; // beyond so many, only those in view are laid out, or each key would lag

export class TranscriptView {
  doc = [];
  #rows = new Map(); // by a sentence's id: { row, sentence and heading as they are drawn there }
  #now = null;
  #turn = null;

  constructor(box) {
    this.box = box;
  }

  clear() {
    this.box.replaceChildren();
    this.box.contentEditable = "false";
    [this.doc, this.#rows, this.#turn] = [[], new Map(), null];
  }

  // Only what has changed is drawn again, so that an hour of text stays smooth.
  show(doc) {
    const [old, speakers] = [this.#rows, [...new Set(doc.map(({ speaker }) => speaker))]];
    [this.doc, this.#rows] = [doc, new Map(doc.map(({ id }) => [id, old.get(id) ?? { row: element("div") }]))];
    for (const [id, { row }] of old) if (!this.#rows.has(id)) row.remove();
    this.box.classList.toggle("long", doc.length > LONG_SENTENCES);
    let next = this.box.firstChild;
    doc.forEach((sentence, place) => {
      const [drawn, last] = [this.#rows.get(sentence.id), doc[place - 1]];
      const isTurn = sentence.speaker !== (last?.speaker ?? "");
      const heading = [isTurn, speakers.indexOf(sentence.speaker) % COLOURS, isTurn || sentence.start - last?.end > PARAGRAPH_PAUSE_SECONDS];
      if (drawn.sentence !== sentence || drawn.heading !== heading.join()) draw(drawn.row, sentence, ...heading);
      Object.assign(drawn, { sentence, heading: heading.join() });
      drawn.row === next ? (next = next.nextSibling) : this.box.insertBefore(drawn.row, next);
    });
    while (next) [next] = [next.nextSibling, next.remove()]; // whatever the browser has put in
  }

  // After an input method, the line no longer shows what was drawn in it.
  forget(id) {
    if (this.#rows.has(id)) this.#rows.get(id).sentence = null;
  }

  lineOf(id) {
    return this.#rows.get(id)?.row.querySelector("p");
  }

  idAt(node) {
    const row = (node.closest ? node : node.parentElement)?.closest(".sentence");
    return row ? Number(row.dataset.id) : undefined;
  }

  positionAt(node, offset) {
    if (node === this.box) {
      const { id } = this.doc[Math.min(offset, this.doc.length - 1)];
      return { id, offset: offset < this.doc.length ? 0 : this.lineOf(id).textContent.length };
    }
    const [id, before] = [this.idAt(node), new Range()];
    if (!this.lineOf(id)) return null;
    before.selectNodeContents(this.lineOf(id));
    const side = before.comparePoint(node, offset);
    if (!side) before.setEnd(node, offset);
    return { id, offset: side < 0 ? 0 : before.toString().length };
  }

  pointAt({ id, offset }) {
    const nodes = document.createTreeWalker(this.lineOf(id), NodeFilter.SHOW_TEXT);
    let last = [this.lineOf(id), 0];
    for (let node; (node = nodes.nextNode()); offset -= node.length) {
      if (offset <= node.length) return [node, offset];
      last = [node, node.length];
    }
    return last;
  }

  rangeOf(from, to) {
    const range = new Range();
    range.setStart(...this.pointAt(from));
    range.setEnd(...this.pointAt(to));
    return range;
  }

  addLive(turn, text) {
    if (turn !== this.#turn) this.box.append(element("p", { dir: "auto" }));
    this.box.lastElementChild.append(text);
    this.#turn = turn;
    this.reveal(this.box.lastElementChild);
  }

  follow(seconds, mayScroll) {
    const hasBegun = (start) => start <= seconds + 0.005;
    const own = this.lineOf(this.doc.findLast(({ start, words }) => words.length && hasBegun(start))?.id);
    const word = [...(own?.children ?? [])].findLast(({ dataset }) => hasBegun(Number(dataset.start)));
    if (word === this.#now) return;
    this.#now?.classList.remove("now");
    (this.#now = word)?.classList.add("now");
    if (mayScroll && word) this.reveal(word);
  }

  // Scrolls the text, and then the page if it must. `target` is an element or a range.
  reveal(target) {
    const [inner, outer] = [target, this.box].map((part) => part.getBoundingClientRect());
    const beyond = ({ top, bottom }, low, high) => (bottom > high ? bottom - high + MARGIN_PIXELS : top < low ? top - low - MARGIN_PIXELS : 0);
    this.box.scrollTop += beyond(inner, outer.top, outer.bottom);
    scrollBy(0, beyond(target.getBoundingClientRect(), 0, innerHeight));
  }
}

function draw(row, { id, speaker, language, start, words }, isTurn, colour, opensParagraph) {
  // Labels are drawn by the style sheet, so that they are no part of the text.
  const label = (className, text, ariaLabel) => {
    const made = element("button", { className, tabIndex: -1, ariaLabel });
    Object.assign(made.dataset, { label: text, start });
    return made;
  };
  const who = isTurn && label(`speaker colour-${colour}`, speaker || "No speaker", `Speaker ${speaker}`);
  const margin = element("div", { contentEditable: "false" }, ...(who ? [who] : []), label("time", clock(start), `Go to ${clock(start)}`));
  const line = element("p", { dir: "auto", lang: language ?? "", className: words.length ? "" : "blank" });
  line.append(...(words.length ? words.flatMap((word) => [word.word.match(/^\s*/)[0], wordElement(word)].filter(Boolean)) : [element("br")]));
  row.className = opensParagraph ? "sentence opening" : "sentence";
  row.dataset.id = id;
  row.replaceChildren(margin, line);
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
