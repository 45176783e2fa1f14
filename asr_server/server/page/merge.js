// Merges two documents that grew from one, word by word.
//
// A document is taken as one run of tokens: a mark where each sentence starts, and its words. So a
// split, a join and a change of speaker merge like any other edit.

import { added, isBlank, newId, opening, withWords } from "./sentences.js";
import { keyOf, separator } from "./words.js";

// Returns { doc, conflicts }, each conflict as the texts { mine, theirs }. `winner` names the side
// that the document takes there.
export function merge(base, mine, theirs, winner = "mine") {
  const [old, own, other] = [base, mine, theirs].map(tokensOf);
  const sides = { mine: changesTo(old, own), theirs: changesTo(old, other) };
  const [owned, others] = [own, other].map((tokens) => new Map(tokens.map((token) => [token.key, token])));
  const isSpacedAnew = (token) => token.opens !== others.get(token.key).opens || (!token.opens && isSpaced(token) !== isSpaced(others.get(token.key)));
  const kept = (from, to) => old.slice(from, to).map((token) => (token.word && isSpacedAnew(token) ? others : owned).get(token.key));
  const [parts, conflicts] = [[], []];
  let passed = 0;
  for (const { from, to, changes } of clusters(sides)) {
    const versions = { mine: applied(old, from, to, changes, "mine"), theirs: applied(old, from, to, changes, "theirs") };
    const settled = changes.every(({ side }) => side === changes[0].side) ? versions[changes[0].side] : agreed(versions, from === to);
    parts.push(kept(passed, from), settled ?? versions[winner]);
    if (!settled) conflicts.push({ mine: inContext(old, from, to, versions.mine), theirs: inContext(old, from, to, versions.theirs) });
    passed = to;
  }
  const doc = sentencesFrom([...parts, kept(passed)].flat());
  return { doc: withBlanksOf(mine, doc), conflicts };
}

function tokensOf(doc) {
  const counts = new Map();
  const unique = (key) => `${counts.set(key, (counts.get(key) ?? 0) + 1).get(key)} ${key}`;
  return doc.filter((sentence) => !isBlank(sentence)).flatMap((sentence) => [
    { key: `#${sentence.id} ${sentence.speaker}`, sentence },
    ...sentence.words.filter(({ word }) => word.trim()).map((word, place) => ({ key: unique(keyOf(word)), word, opens: !place })),
  ]);
}

const isSpaced = ({ word }) => /^\s/.test(word.word);

// Each is { from, to, tokens }: these tokens have taken the place of that range of `old`.
function changesTo(old, now) {
  const places = new Map(old.map(({ key }, place) => [key, place]));
  const changes = [];
  let [from, first] = [0, 0];
  for (const [to, end] of [...longestRising(now.map(({ key }, place) => [places.get(key), place])), [old.length, now.length]]) {
    if (to > from || end > first) changes.push({ from, to, tokens: now.slice(first, end) });
    [from, first] = [to + 1, end + 1];
  }
  return changes;
}

// The longest run of pairs whose first numbers rise, by patience sorting.
function longestRising(pairs) {
  const tops = [];
  for (const pair of pairs.filter(([place]) => place !== undefined)) {
    let [low, high] = [0, tops.length];
    while (low < high) {
      const middle = (low + high) >> 1;
      tops[middle].pair[0] < pair[0] ? (low = middle + 1) : (high = middle);
    }
    tops[low] = { pair, before: tops[low - 1] };
  }
  const run = [];
  for (let top = tops.at(-1); top; top = top.before) run.push(top.pair);
  return run.reverse();
}

// Both sides' changes, in groups that touch the same tokens or insert at the same place.
function clusters(sides) {
  const all = Object.entries(sides).flatMap(([side, changes]) => changes.map((change) => ({ ...change, side })));
  const found = [];
  for (const change of all.sort((a, b) => a.from - b.from || a.to - b.to)) {
    const last = found.at(-1);
    if (last && (change.from < last.to || change.to === last.from)) last.to = Math.max(last.to, change.to);
    else found.push({ from: change.from, to: change.to, changes: [] });
    found.at(-1).changes.push(change);
  }
  return found;
}

function applied(old, from, to, changes, side) {
  const parts = [];
  for (const change of changes.filter((each) => each.side === side)) {
    parts.push(old.slice(from, change.from), change.tokens);
    from = change.to;
  }
  return [...parts, old.slice(from, to)].flat();
}

// What both sides can be given, if there is such a thing.
function agreed({ mine, theirs }, isInsertion) {
  if (shown(mine) === shown(theirs) && mine.every(({ word }, at) => word?.start === theirs[at]?.word?.start && word?.end === theirs[at]?.word?.end)) return theirs;
  // One has added to a sentence's end, and the other has started a new sentence there.
  if (isInsertion && !mine[0].word !== !theirs[0].word) return mine[0].word ? [...mine, ...theirs] : [...theirs, ...mine];
  return null;
}

function inContext(old, from, to, tokens) {
  const start = tokens[0]?.sentence ? from : old.slice(0, from).findLastIndex(({ sentence }) => sentence);
  const end = old.findIndex(({ sentence }, place) => sentence && place >= to);
  return shown([...old.slice(Math.max(0, start), from), ...tokens, ...old.slice(to, end < 0 ? undefined : end)]);
}

function shown(tokens) {
  const texts = tokens.map(({ sentence, word, opens }) =>
    sentence ? `\n${sentence.speaker && `${sentence.speaker}:`}` : `${opens ? " " : ""}${word.word}`,
  );
  return texts.join("").replace(/ +/g, " ").replace(/ ?\n ?/g, "\n").trim();
}

function sentencesFrom(tokens) {
  const runs = [];
  for (const { sentence, word, opens } of tokens) {
    if (sentence || !runs.length) runs.push({ sentence: sentence ?? { id: newId(), speaker: "", words: [] }, words: [] });
    if (!word) continue;
    const { words } = runs.at(-1);
    const space = opens && words.length ? separator(words.at(-1).word, word.word) : "";
    words.push(!words.length && !opens ? opening(word) : space ? { ...word, word: space + word.word, letters: undefined } : word);
  }
  const ids = new Set();
  return runs.filter(({ words }) => words.length).map(({ sentence, words }) => {
    const id = ids.has(sentence.id) ? newId() : sentence.id;
    ids.add(id);
    const isSame = id === sentence.id && words.length === sentence.words.length && words.every((word, at) => word === sentence.words[at]);
    return isSame ? sentence : withWords({ ...sentence, id, room: undefined }, words);
  });
}

// An empty sentence is only a place to type, which the server knows nothing of.
function withBlanksOf(mine, doc) {
  const ids = new Set(doc.map(({ id }) => id));
  mine.forEach((sentence, place) => {
    if (isBlank(sentence) && !ids.has(sentence.id)) doc = added(doc, sentence, mine[place - 1]?.id ?? -1);
  });
  return doc;
}
