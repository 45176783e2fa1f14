// How one document differs from another, as the sentences to put: { id, after, speaker, words }.

import { added, isBlank, placeOf, sentenceOf, withWords } from "./sentences.js";
import { keyOf } from "./words.js";

// The server keeps only a space that comes before a word.
const withSpace = (word, place, words) => (/\s$/.test(words[place - 1]?.word ?? "") ? { ...word, word: ` ${word.word.trimStart()}` } : word);
const spoken = (sentence) => sentence?.words.map(withSpace).filter(({ word }) => word.trim()) ?? [];
const spelling = (sentence) => spoken(sentence).map((word, place) => `${place > 0 && /^\s/.test(word.word)} ${keyOf(word)}`).join();
const isSame = (a, b) => a === b || (spelling(a) === spelling(b) && (!spoken(a).length || a.speaker === b.speaker));

export function changesFrom(base, doc) {
  const left = new Map(base.map((sentence) => [sentence.id, sentence]));
  const changes = [];
  let after = -1;
  for (const sentence of doc.filter((each) => !isBlank(each))) {
    const { id, speaker } = sentence;
    if (!isSame(sentence, left.get(id))) {
      const words = spoken(sentence).map(({ word, start, end, probability }) => ({ word, start, end, probability }));
      changes.push({ id, after, speaker, words });
    }
    left.delete(id);
    after = id;
  }
  return [...changes, ...[...left.values()].filter((each) => !isBlank(each)).map(({ id }) => ({ id, words: [] }))];
}

export function withChanges(doc, changes) {
  for (const change of changes) {
    const place = placeOf(doc, change.id);
    const sentence = change.words.length && sentenceOf({ language: doc[Math.max(0, place)]?.language, ...change });
    if (place >= 0) doc = sentence ? doc.with(place, sentence) : doc.toSpliced(place, 1);
    else if (sentence) doc = added(doc, sentence, change.after);
  }
  return doc;
}

// The document with those sentences put back. Their words may since have moved to other sentences.
export function asItWas(doc, undoing) {
  const [ids, keys] = [new Set(undoing.map(({ id }) => id)), new Set(undoing.flatMap(({ words }) => words.map(keyOf)))];
  const without = (sentence) => withWords(sentence, sentence.words.filter((word) => !keys.has(keyOf(word))));
  return withChanges(doc, undoing).map((sentence) => (ids.has(sentence.id) ? sentence : without(sentence))).filter((each) => !isBlank(each));
}

export const hasChanges = (doc, changes) => changes.every((change) => isSame(change, doc.find(({ id }) => id === change.id)));

// The body of a PATCH. A sentence that only has another speaker keeps the model's own tokens.
export function editOf(base, changes) {
  const old = new Map(base.map((sentence) => [sentence.id, sentence]));
  const isRenamed = (change) => spelling(change) === spelling(old.get(change.id));
  return {
    segments: changes.filter(isRenamed).map(({ id, speaker }) => ({ id, speaker })),
    put: changes.filter((change) => !isRenamed(change)),
  };
}
