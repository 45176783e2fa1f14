// The transcript as the model wrote it: the source of true times, and the way back.

import { added, isBlank, sentenceOf } from "./sentences.js";

const timeOf = ({ start, end }) => `${start} ${end}`;
const timesOf = (sentences) => new Set(sentences.flatMap(({ words }) => words.map(timeOf)));

export class Original {
  constructor({ segments, duration }) {
    this.sentences = segments.map(sentenceOf);
    this.duration = duration;
  }

  // Its words within that time, apart from those whose time one of the `present` words has.
  unclaimed(start, end, present) {
    const taken = new Set(present.map(timeOf));
    const near = this.sentences.filter((sentence) => sentence.start <= end && sentence.end >= start);
    const isFree = (word) => word.start >= start && word.end <= end && !taken.has(timeOf(word));
    return near.flatMap(({ words }) => words.filter(isFree)).sort((a, b) => a.start - b.start);
  }

  // The document, with a place to type for each sentence of which nothing is left.
  withPlaces(doc) {
    const [ids, times] = [new Set(doc.map(({ id }) => id)), timesOf(doc)];
    for (const sentence of this.sentences) {
      const middle = (sentence.start + sentence.end) / 2;
      if (ids.has(sentence.id) || sentence.words.some((word) => times.has(timeOf(word)))) continue;
      if (doc.some(({ start, end, speaker }) => start < middle && middle < end && speaker === sentence.speaker)) continue;
      doc = added(doc, { ...sentence, words: [], room: [sentence.start, sentence.end] });
    }
    const isEmpty = !doc.length && this.duration;
    return isEmpty ? [{ id: 0, speaker: "", start: 0, end: this.duration, words: [], room: [0, this.duration] }] : doc;
  }

  // The document with those sentences as they first were. Any that share words with them go back too.
  restored(doc, ids) {
    const linked = (sentences, to) => {
      const [times, known] = [timesOf(to), new Set(to.map(({ id }) => id))];
      return sentences.filter(({ id, words }) => known.has(id) || words.some((word) => times.has(timeOf(word))));
    };
    let [own, originals] = [doc.filter(({ id }) => ids.includes(id)), []];
    for (let more; (more = linked(this.sentences, own)).length > originals.length; ) {
      originals = more;
      own = [...new Set([...own, ...linked(doc, originals)])];
    }
    const rest = doc.filter((sentence) => !own.includes(sentence));
    const whole = originals.reduce((all, sentence) => added(all, sentence), rest);
    return whole.every(isBlank) ? this.withPlaces(whole) : whole;
  }
}
