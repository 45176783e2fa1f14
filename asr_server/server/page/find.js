// Find and replace, with no regard to case.

import { $, setText, show } from "./dom.js";

// Scripts without spaces have no edges of words to look for.
const LETTER = "[[\\p{L}\\p{N}\\p{M}]--[\\p{sc=Han}\\p{sc=Hiragana}\\p{sc=Katakana}\\p{sc=Thai}]]";

export function setUpFind(editor) {
  let current = null; // { id, index, length }

  function pattern() {
    const sought = $("find").value;
    const literal = sought.replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&");
    const edge = (character, look) =>
      $("whole").checked && new RegExp(LETTER, "v").test(character) ? `(?${look}${LETTER})` : "";
    return new RegExp(edge(sought[0], "<!") + literal + edge(sought.at(-1), "!"), "giv");
  }

  function matches() {
    editor.finishTyping();
    if (!$("find").value.trim() || !editor.draft) return [];
    const sought = pattern();
    return [...editor.draft.segments.values()].flatMap(({ id, text }) =>
      [...text.trim().matchAll(sought)].map((match) => ({ id, index: match.index, length: match[0].length })),
    );
  }

  function goTo(isWanted) {
    const all = matches();
    current = all.find(isWanted) ?? all[0];
    setText($("found"), current ? `${all.indexOf(current) + 1} of ${all.length}` : $("find").value && "Not found");
    CSS.highlights?.delete("found");
    if (!current) return;
    const target = editor.view.elementOf(current.id);
    CSS.highlights?.set("found", new Highlight(rangeIn(target, current)));
    editor.view.reveal(target);
  }

  const from = (id, index) => (match) => match.id > id || (match.id === id && match.index >= index);

  $("open-find").onclick = () => {
    show($("find-form"), $("find-form").hidden);
    $("open-find").ariaExpanded = !$("find-form").hidden;
    $("find-form").hidden ? CSS.highlights?.delete("found") : $("find").focus();
  };
  $("find").oninput = $("whole").onchange = () => goTo(() => true);
  $("find-form").onsubmit = (event) => {
    event.preventDefault();
    goTo(from(current?.id ?? 0, (current?.index ?? -1) + 1));
  };
  $("replace").onclick = () => {
    const match = matches().find(({ id, index }) => id === current?.id && index === current.index);
    if (!match) return goTo(() => true);
    const [{ id, index, length }, added] = [match, $("replacement").value];
    const text = editor.draft.segments.get(id).text.trim();
    editor.draft.change([{ id, text: tidy(text.slice(0, index) + added + text.slice(index + length)) }]);
    goTo(from(id, index + added.length));
  };
  $("replace-all").onclick = () => {
    const all = matches();
    const replaced = (id) => editor.draft.segments.get(id).text.replace(pattern(), () => $("replacement").value);
    editor.draft.change([...new Set(all.map(({ id }) => id))].map((id) => ({ id, text: tidy(replaced(id)) })));
    setText($("found"), `${all.length} replaced`);
  };
}

const tidy = (text) => text.replace(/\s+/g, " ").trim();

function rangeIn(target, { index, length }) {
  const [range, nodes] = [new Range(), document.createTreeWalker(target, NodeFilter.SHOW_TEXT)];
  for (let passed = 0, node; (node = nodes.nextNode()); passed += node.length) {
    const holds = (offset) => passed <= offset && offset <= passed + node.length;
    if (holds(index)) range.setStart(node, index - passed);
    if (holds(index + length)) range.setEnd(node, index + length - passed);
  }
  return range;
}
