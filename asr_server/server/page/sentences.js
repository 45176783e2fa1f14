// The document, and the edits of it. Nothing is changed in place, so an edit gives a new document.
//
// A document is a list of sentences { id, speaker, language, start, end, words }. One with no timed
// word also has the `room` that its words may take. A position is { id, offset }.

import { isGuess, keyOf, lettersOf, rounded, separator, settled, spread, typed, wordsFrom } from "./words.js";

const NEARBY = 3; // sentences on each side, whose words may overlap a sentence's own
const FIRST_OWN_ID = 2 ** 24; // ids from here on are drawn at random, so that no two tabs share one

export const textOf = ({ words }) => words.map(({ word }) => word).join("");
export const isBlank = ({ words }) => !words.some(({ word }) => word.trim());
export const placeOf = (doc, id) => doc.findIndex((sentence) => sentence.id === id);
export const newId = () => FIRST_OWN_ID + (crypto.getRandomValues(new Uint32Array(1))[0] % (2 ** 31 - FIRST_OWN_ID));

export function withWords(sentence, words) {
  const times = words.length && { start: words[0].start, end: words.at(-1).end };
  return { ...sentence, ...times, words };
}

// From a segment of verbose_json.
export function sentenceOf({ id, speaker, language, start, end, text, words }) {
  words ??= spread((text.match(/\s*\S+/g) ?? []).map((word) => ({ word, probability: 1 })), start, end);
  const own = words.map(({ word, start, end, probability }, place) => ({ word: place ? word : word.trimStart(), start, end, probability }));
  return withWords({ id, speaker: speaker ?? "", language, start, end }, own);
}

// The letters between two positions, a line for each sentence.
export function slice(doc, from, to) {
  const sentences = doc.slice(placeOf(doc, from.id), placeOf(doc, to.id) + 1);
  return sentences.map(({ id, speaker, words }) => ({
    speaker,
    letters: lettersOf(words).slice(id === from.id ? from.offset : 0, id === to.id ? to.offset : undefined),
  }));
}

// Puts lines in the place of what lies between two positions. Returns the document and the caret.
// Guessed times are guessed anew only while the typing that made their words `goesOn`.
export function splice(doc, from, to, lines, original, goesOn = false) {
  const [first, last] = [placeOf(doc, from.id), placeOf(doc, to.id)];
  const lettersAt = (place) => lettersOf(goesOn ? doc[place].words : doc[place].words.map(settled));
  const head = lettersAt(first).slice(0, from.offset);
  let tail = lettersAt(last).slice(to.offset);
  const before = doc.slice(0, first).findLast((each) => !isBlank(each));
  const after = doc.slice(last + 1).find((each) => !isBlank(each));
  const fits = fitsBetween(lines, head.findLast(({ source }) => source)?.source ?? before, tail.find(({ source }) => source)?.source ?? after);
  const letters = lines.map((line) => line.letters.map((letter) => (fits ? letter : { text: letter.text })));
  letters[0].unshift(...head);
  if (lines.length > 1) {
    while (/\s/.test(letters[0].at(-1)?.text ?? "")) letters[0].pop();
    if (!letters.at(-1).length) tail = tail.slice(Math.max(0, tail.findIndex(({ text }) => text.trim())));
  }
  const offset = letters.at(-1).length;
  letters.at(-1).push(...tail);

  const own = [doc[first].room?.[0] ?? doc[first].start, doc[last].room?.[1] ?? doc[last].end];
  const wide = [Math.min(before?.end ?? 0, own[0]), Math.max(after?.start ?? original.duration, own[1])];
  const hasTimes = letters.flat().some(({ source }) => source);
  const near = [...doc.slice(Math.max(0, first - NEARBY), first), ...doc.slice(last + 1, last + 1 + NEARBY)];
  const heard = (start, end, words) => original.unclaimed(start, end, [...words.filter((word) => !isGuess(word)), ...near.flatMap(({ words }) => words)]);
  const timed = wordsFrom(letters, hasTimes ? wide : own, heard);

  // Enter at a sentence's start makes a new one before it, and leaves it its id.
  const keeper = !timed[0].length && timed.at(-1).length && first === last ? timed.length - 1 : 0;
  const heir = doc[!head.length && tail.length && lines.length === 1 ? last : first]; // whose text is left
  const made = timed.map((words, place) => {
    const speaker = place ? (lines[place].speaker ?? doc[place === timed.length - 1 && tail.length ? last : first].speaker) : heir.speaker;
    return withWords({ ...heir, id: place === keeper ? heir.id : newId(), speaker, room: undefined }, words);
  });
  made.forEach((sentence, place) => {
    if (!sentence.words.every(isGuess)) return;
    const start = made.slice(0, place).findLast(({ words }) => words.length)?.end ?? wide[0];
    const end = made.slice(place + 1).find(({ words }) => words.length)?.start ?? wide[1];
    const between = sentence.words.length ? [sentence.start, sentence.end] : [Math.min(start, end), end];
    sentence.room = made.length === 1 ? own : between;
    if (!sentence.words.length) [sentence.start, sentence.end] = sentence.room;
  });
  // Where people talk at once, a new sentence may start after the next one. The server orders them so too.
  const spliced = doc.toSpliced(first, last - first + 1, ...made);
  return { doc: !isBlank(made.at(-1)) && made.at(-1).start > after?.start ? inOrder(spliced) : spliced, caret: { id: made.at(-1).id, offset } };
}

// Pasted words keep their times only where those are in order with the words around them.
function fitsBetween(lines, before, after) {
  const sources = lines.flatMap(({ letters }) => letters.filter(({ text, source }) => source && text.trim()).map(({ source }) => source));
  return !sources.length || (sources[0].start >= (before?.end ?? 0) - 0.02 && sources.at(-1).end <= (after?.start ?? Infinity) + 0.02);
}

export function join(doc, place, original) {
  const [first, second] = [doc[place], doc[place + 1]];
  if (!first.words.length) return { doc: doc.toSpliced(place, 1), caret: { id: second.id, offset: 0 } };
  const letters = typed(separator(textOf(first), textOf(second)));
  return splice(doc, { id: first.id, offset: textOf(first).length }, { id: second.id, offset: 0 }, [{ letters }], original);
}

// Gives whole words to a speaker, and splits their sentences where it must.
export function withSpeaker(doc, from, to, speaker) {
  const [first, last] = [placeOf(doc, from.id), placeOf(doc, to.id)];
  const made = doc.slice(first, last + 1).flatMap((sentence) => {
    const parts = [[], [], []]; // before, within and after the selection
    let end = 0;
    for (const word of sentence.words) {
      const start = (end += word.word.length) - word.word.trimStart().length;
      const isBefore = sentence.id === from.id && end <= from.offset;
      parts[isBefore ? 0 : sentence.id === to.id && start >= to.offset ? 2 : 1].push(word);
    }
    if (!sentence.words.length) return { ...sentence, speaker };
    if (!parts[1].length || sentence.speaker === speaker) return sentence;
    const own = parts.map((words, part) => ({ words, speaker: part === 1 ? speaker : sentence.speaker })).filter(({ words }) => words.length);
    return own.map(({ words, speaker }, place) =>
      withWords({ ...sentence, id: place ? newId() : sentence.id, speaker, room: undefined }, words.with(0, opening(words[0]))),
    );
  });
  return doc.toSpliced(first, last - first + 1, ...made);
}

export const opening = (word) => (/^\s/.test(word.word) ? { ...word, word: word.word.trimStart(), letters: undefined } : word);

// Only the first and the last word move, unless the others would not fit.
export function retimed(doc, id, start, end) {
  const sentence = doc[placeOf(doc, id)];
  const words = sentence.words.map((word) => ({ ...word, letters: undefined }));
  const isGuessed = sentence.words.every(isGuess);
  if (isGuessed || start >= words[0].end || end <= words.at(-1).start) {
    const scaled = (time) => rounded(start + ((time - sentence.start) * (end - start)) / (sentence.end - sentence.start));
    if (isGuessed || sentence.start === sentence.end) spread(words, start, end);
    else for (const word of words) [word.start, word.end] = [scaled(word.start), scaled(word.end)];
  }
  if (words.length) [words[0].start, words.at(-1).end] = [start, end];
  const changed = { ...sentence, start, end, words, room: words.length ? undefined : [start, end] };
  return inOrder(doc.map((each) => (each === sentence ? changed : each)));
}

const inOrder = (doc) => doc.toSorted((a, b) => a.start - b.start);

// Adds a sentence after the one with that id, or else by its time.
export function added(doc, sentence, afterId) {
  const after = afterId === -1 ? -1 : placeOf(doc, afterId);
  const place = after < 0 && afterId !== -1 ? doc.findLastIndex(({ start }) => start <= sentence.start) : after;
  return doc.toSpliced(place + 1, 0, sentence);
}

// The same place in the text, in a document that has changed.
export function followed(old, doc, position) {
  const at = placeOf(old, position.id);
  const same = doc.find(({ id }) => id === position.id);
  if (at < 0) return { id: doc[0]?.id, offset: 0 };
  if (same && (!position.offset || textOf(same) === textOf(old[at]))) return position;
  const ends = new Map(); // of each word
  for (const { id, words } of doc) {
    let offset = 0;
    for (const word of words) ends.set(keyOf(word), { id, offset: (offset += word.word.length), length: word.word.length });
  }
  let end = 0;
  const reached = old[at].words.filter(({ word }) => (end += word.length) - word.length < position.offset || end === word.length);
  const beyond = reached.reduce((sum, { word }) => sum + word.length, 0) - position.offset;
  const word = [...old.slice(0, at).flatMap(({ words }) => words), ...reached].findLast((word) => ends.has(keyOf(word)));
  if (!word) return { id: (same ?? doc[0])?.id, offset: 0 };
  if (same && !reached.includes(word)) return { id: same.id, offset: 0 };
  const { id, offset, length } = ends.get(keyOf(word));
  return { id, offset: offset - (word === reached.at(-1) ? Math.min(beyond, length) : 0) };
}
