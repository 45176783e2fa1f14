// The list of recordings.

import { $, element, setText, show } from "./dom.js";
import { statusOf } from "./recordings.js";

const rows = new Map(); // by recording. They are kept, so that the focus stays where it is.

export function showList({ all, hasMore }, current, onOpen) {
  for (const [recording, row] of rows) {
    if (all.includes(recording)) continue;
    show(row, false, $("choose"));
    row.remove();
    rows.delete(recording);
  }
  all.forEach((recording, place) => {
    if (!rows.has(recording)) {
      const parts = [element("span", { dir: "auto" }, recording.name), element("small")];
      rows.set(recording, element("li", {}, element("button", { onclick: () => onOpen(recording) }, ...parts)));
    }
    const row = rows.get(recording);
    setText(row.querySelector("small"), statusOf(recording));
    row.firstChild.setAttribute("aria-current", recording === current);
    if ($("jobs").children[place] !== row) $("jobs").insertBefore(row, $("jobs").children[place] ?? null);
  });
  show($("recordings"), all.length, $("choose"));
  show($("more"), hasMore, $("choose"));
}
