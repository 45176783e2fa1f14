// The text on the page. All of it goes in as text nodes, never as markup.

const DOUBTFUL_BELOW = 0.6;
const PARAGRAPH_PAUSE_SECONDS = 1.5;
const PARAGRAPH_CHARACTERS = 500;

export class TranscriptView {
  #words = []; // { start, end, element }, in order
  #current = -1;
  #turn = null;

  constructor(box, player) {
    this.box = box;
    const goTo = (index) => {
      if (!this.#words[index]) return;
      player.seek(this.#words[index].start);
      this.#mark(index, true);
    };
    box.onclick = (event) => goTo(Number(event.target.dataset.index));
    box.onkeydown = (event) => {
      const step = { ArrowRight: 1, ArrowLeft: -1 }[event.key];
      if (event.altKey || event.metaKey || !(step || event.key === " ")) return;
      event.preventDefault();
      step ? goTo(this.#current + step) : player.toggle();
    };
  }

  clear() {
    this.box.replaceChildren();
    [this.#words, this.#current, this.#turn] = [[], -1, null];
  }

  addSegment(segment) {
    const last = this.box.lastElementChild;
    const pause = segment.start - (this.#words.at(-1)?.end ?? 0);
    const full = last?.textContent.length > PARAGRAPH_CHARACTERS;
    const isNewTurn = segment.speaker !== last?.dataset.speaker;
    const opens = !last || full || isNewTurn || pause > PARAGRAPH_PAUSE_SECONDS;
    const paragraph = opens ? this.#paragraph() : last;
    if (opens && segment.speaker) {
      paragraph.dataset.speaker = segment.speaker;
      paragraph.appendChild(document.createElement("b")).textContent = `${segment.speaker}: `;
    }
    paragraph.append(segment.text.match(/^\s*/)[0]);
    // A model with no word times gives one stretch to click on.
    for (const word of segment.words ?? [{ ...segment, word: segment.text.trimStart() }]) {
      const element = document.createElement("span");
      element.className = "word";
      element.textContent = word.word.trimStart();
      element.dataset.index = this.#words.length;
      if (word.probability < DOUBTFUL_BELOW) {
        element.classList.add("doubtful");
        element.title = `${Math.round(100 * word.probability)}% sure`;
      }
      paragraph.append(word.word.match(/^\s*/)[0], element);
      this.#words.push({ start: word.start, end: word.end, element });
    }
  }

  addLive(turn, text) {
    (turn === this.#turn ? this.box.lastElementChild : this.#paragraph()).append(text);
    this.#turn = turn;
    this.box.scrollTop = this.box.scrollHeight;
  }

  follow(seconds, playing) {
    this.#mark(this.#words.findLastIndex((word) => word.start <= seconds + 0.005), playing);
  }

  #paragraph() {
    return this.box.appendChild(Object.assign(document.createElement("p"), { dir: "auto" }));
  }

  #mark(index, reveal) {
    if (index === this.#current) return;
    this.#words[this.#current]?.element.classList.remove("now");
    const element = this.#words[(this.#current = index)]?.element;
    element?.classList.add("now");
    const below = element?.offsetTop - this.box.scrollTop;
    if (reveal && (below < 0 || below > this.box.clientHeight - 40)) {
      this.box.scrollTop = element.offsetTop - 40;
    }
  }
}
