// Find and replace, with no regard to case, the shape of an apostrophe, or optional vowel marks.

import { $, setText, show } from "./dom.js";
import { linesOf } from "./editor.js";
import { placeOf, splice, textOf } from "./sentences.js";
import { separator } from "./words.js";

// Scripts without spaces have no edges of words to look for.
const LETTER = "[[\\p{L}\\p{N}\\p{M}]--[\\p{sc=Han}\\p{sc=Hiragana}\\p{sc=Katakana}\\p{sc=Thai}]]";
const OPTIONAL = "[\\u0591-\\u05bd\\u05bf-\\u05c7\\u064b-\\u065f\\u0670\\u0640]";
const ALIKE = ["'’‘ʼ", "اأإآ"];

function pattern(sought, isWhole) {
  const letters = [...sought.normalize("NFC").replace(new RegExp(OPTIONAL, "g"), "").replace(/\s+/g, " ")];
  const one = (letter) => {
    const alike = ALIKE.find((set) => set.includes(letter));
    return letter === " " ? "\\s+" : alike ? `[${alike}]` : letter.replace(/[\\^$.*+?()[\]{}|/]/, "\\$&");
  };
  const hasEdge = (letter) => isWhole && new RegExp(LETTER, "v").test(letter);
  const body = letters.map((letter) => `${one(letter)}${OPTIONAL}*`).join("");
  const [before, after] = [hasEdge(letters[0]) ? `(?<!${LETTER}['’]?)` : "", hasEdge(letters.at(-1)) ? `(?!['’]?${LETTER})` : ""];
  return letters.join("").trim() ? new RegExp(before + body + after, "giv") : null;
}

// Each match, as { from, to, text }. The sentences are searched as one text.
function matchesIn(doc, sought) {
  let text = "";
  const starts = doc.map((sentence, place) => {
    const own = textOf(sentence);
    text += place ? separator(textOf(doc[place - 1]) || ".", own) : "";
    return (text += own).length - own.length;
  });
  const position = (index, place) => ({ id: doc[place].id, offset: Math.min(index - starts[place], textOf(doc[place]).length) });
  return [...text.matchAll(sought)].map(({ index, 0: found }) => ({
    from: position(index, starts.findLastIndex((start) => start <= index)),
    to: position(index + found.length, starts.findLastIndex((start) => start < index + found.length)),
    text: found,
  }));
}

// A capital that the text has, and the search has not, goes on to the replacement.
function inCaseOf(found, sought, added) {
  const isUpper = (text) => text !== text.toLowerCase() && text === text.toUpperCase();
  if (found.length > 1 && isUpper(found) && !isUpper(sought)) return added.toUpperCase();
  return isUpper(found[0]) && !isUpper(sought[0]) ? added.replace(/^./u, (letter) => letter.toUpperCase()) : added;
}

export function setUpFind(editor) {
  let current = null;

  function matches() {
    const sought = editor.draft && pattern($("find").value, $("whole").checked);
    return sought ? matchesIn(editor.draft.doc, sought) : [];
  }

  // To the first match from that position on.
  function goTo(from) {
    const [all, doc] = [matches(), editor.draft?.doc];
    const place = from && placeOf(doc, from.id);
    const isLater = ({ id, offset }) => (id === from.id ? offset >= from.offset : placeOf(doc, id) > place);
    current = (from && all.find((match) => isLater(match.from))) ?? all[0];
    setText($("found"), current ? `${all.indexOf(current) + 1} of ${all.length}` : $("find").value && "Not found");
    CSS.highlights?.delete("found");
    if (!current) return;
    const range = editor.view.rangeOf(current.from, current.to);
    CSS.highlights?.set("found", new Highlight(range));
    editor.view.reveal(range);
  }

  function replace(wanted) {
    let [{ doc }, caret] = [editor.draft, null];
    for (const { from, to, text } of wanted.toReversed()) {
      const added = inCaseOf(text, $("find").value, $("replacement").value);
      ({ doc, caret } = splice(doc, from, to, linesOf(added), editor.draft.original));
    }
    if (caret) editor.apply(doc, caret);
    return caret;
  }

  $("open-find").onclick = () => {
    show($("find-form"), $("find-form").hidden);
    $("open-find").ariaExpanded = !$("find-form").hidden;
    $("find-form").hidden ? CSS.highlights?.delete("found") : $("find").focus();
  };
  $("find").oninput = $("whole").onchange = () => goTo(null);
  $("find-form").onsubmit = (event) => {
    event.preventDefault();
    goTo(current?.to);
  };
  $("replace").onclick = () => goTo(replace(matches().filter(({ from }) => from.id === current?.from.id && from.offset === current.from.offset)));
  $("replace-all").onclick = () => {
    const all = matches();
    replace(all);
    setText($("found"), `${all.length} replaced`);
  };
}
