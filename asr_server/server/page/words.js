// Timed words, and how they keep their times while their letters are edited.
//
// A word is { word, start, end, probability }, with any space before it. To be edited, it is taken
// apart into letters { text, source, index }. `source` is the timed word that a letter came from,
// and a typed letter has none.

const UNSPACED = /[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Thai}\p{sc=Lao}\p{sc=Khmer}\p{sc=Myanmar}\u3000-\u303f\u30fc\uff00-\uff65]/u;
const LETTER = /[\p{L}\p{N}\ud800-\udfff]/u;
const SECONDS_PER_WORD = { least: 0.2, inSentence: 0.5, alone: 1 }; // for words that nobody timed

export const rounded = (seconds) => Math.round(1000 * seconds) / 1000;
export const tidy = (text) => text.replace(/\s+/g, " ").trim();
export const keyOf = ({ word, start, end }) => `${start} ${end} ${tidy(word)}`;
export const isGuess = ({ letters }) => Boolean(letters) && !letters.some(isTimed);
export const settled = (word) => (isGuess(word) ? { ...word, letters: undefined } : word);
export const separator = (before, after) =>
  /\s$/.test(before) || /^\s/.test(after) || !before || !after || (UNSPACED.test(before.at(-1)) && UNSPACED.test(after[0])) ? "" : " ";

const isSpace = ({ text }) => /\s/.test(text);
const isTimed = (letter) => letter.source && !isSpace(letter);

export const typed = (text) => text.toWellFormed().replace(/[\s\p{Cc}]/gu, " ").split("").map((text) => ({ text }));
export const lettersOf = (words) =>
  words.flatMap((source) => source.letters ?? source.word.split("").map((text, index) => ({ text, source, index })));

// The words of each line of letters. `room` is [start, end], for the words that have no time.
// `heard(start, end)` gives the model's words in that time which are no longer in the text.
export function wordsFrom(lines, room, heard) {
  const grouped = lines.map(groups);
  const shares = new Map(); // by source: how many of its letters there are, and how many have been met
  for (const { source } of grouped.flat(2).filter(isTimed)) {
    shares.set(source, { all: (shares.get(source)?.all ?? 0) + 1, met: 0 });
  }
  const timed = grouped.map((line) => line.map((letters) => wordOf(letters, shares)));
  const words = timed.flat();
  for (let first = 0, end; first < words.length; first = end + 1) {
    for (end = first; end < words.length && isGuess(words[end]); ) end++;
    if (end === first) continue;
    const [before, after] = [words[first - 1], words[end]];
    const from = Math.min(before?.end ?? room[0], after?.start ?? Infinity);
    const to = Math.max(from, after?.start ?? room[1]);
    const leads = after && !timed.find((line) => line.includes(words[first])).includes(before);
    guessTimes(words.slice(first, end), from, to, heard(from, to, words), leads, !before && !after);
  }
  return timed;
}

function groups(letters) {
  const found = [];
  letters.forEach((letter, place) => {
    if (!place || startsWord(letters, place, found.at(-1))) found.push([]);
    found.at(-1).push(letter);
  });
  return found;
}

function startsWord(letters, place, word) {
  const [before, letter] = [letters[place - 1], letters[place]];
  if (letter.source && letter.source === before.source && letter.index === before.index + 1) return false;
  if (letter.index === 0 && before.source && before.index === before.source.word.length - 1) return true;
  if (isSpace(before) || !word.some(({ text }) => LETTER.test(text))) return false;
  if (!isSpace(letter)) return LETTER.test(letter.text) && letter.source !== before.source && UNSPACED.test(letter.text + before.text);
  const following = letters.slice(place, place + 40).map(({ text }) => text).join("");
  return LETTER.test(following.trimStart().split(/\s/)[0]); // a lone sign stays with the word before it
}

function wordOf(letters, shares) {
  const word = letters.map(({ text }) => text).join("");
  const timed = letters.filter(isTimed);
  if (!timed.length) return { word, start: 0, end: 0, probability: 1, letters };
  const counts = new Map();
  for (const { source } of timed) counts.set(source, (counts.get(source) ?? 0) + 1);
  const isCut = [...counts].some(([source, count]) => count < shares.get(source).all);
  const { source: first } = timed[0];
  if (!isCut && counts.size === 1 && first.word === word) return first;
  const times = [...counts].flatMap(([source, count]) => {
    const share = shares.get(source);
    return [share.met, (share.met += count)].map((met) => source.start + ((source.end - source.start) * met) / share.all);
  });
  const probability = tidy(word) === tidy(first.word) ? first.probability : 1;
  const made = { word, start: rounded(Math.min(...times)), end: rounded(Math.max(...times)), probability };
  return isCut ? made : { ...made, letters }; // a part of a word is a source of its own from now on
}

// New words take the times of those that were heard there, or else a share of the pause.
function guessTimes(words, from, to, heard, leads, isAlone) {
  if (heard.length === words.length) {
    words.forEach((word, place) => Object.assign(word, { start: heard[place].start, end: heard[place].end }));
    return;
  }
  const { least, inSentence, alone } = SECONDS_PER_WORD;
  const length = Math.min(to - from, words.length * (isAlone ? alone : inSentence));
  const [start, end] = heard.length ? [heard[0].start, heard.at(-1).end] : leads ? [to - length, to] : [from, from + length];
  spread(words, start, end);
  // Only the end may overrun the pause, since sentences are in the order of their words' starts.
  if (isAlone && !heard.length) words.at(-1).end = rounded(Math.max(end, start + words.length * least));
}

export function spread(words, start, end) {
  const size = ({ word }) => word.trim().length + 1;
  const all = words.reduce((sum, word) => sum + size(word), 0);
  let passed = 0;
  for (const word of words) {
    word.start = rounded(start + ((end - start) * passed) / all);
    word.end = rounded(start + ((end - start) * (passed += size(word))) / all);
  }
  return words;
}
