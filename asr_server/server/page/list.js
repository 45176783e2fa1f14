// The list of recordings, with the places where a search found its words. It is one stop for Tab.

import { $, clock, element, setText, show } from "./dom.js";
import { addressOf, statusOf } from "./recordings.js";

const rows = new Map(); // by recording. They are kept, so that the focus stays where it is.

export function showList({ listed, hasMore, query }, current) {
  for (const [recording, row] of rows) {
    if (listed.includes(recording)) continue;
    show(row, false, $("search"));
    row.remove();
    rows.delete(recording);
  }
  listed.forEach((recording, place) => {
    if (!rows.has(recording)) {
      const link = element("a", { className: "recording" }, element("span", { dir: "auto" }), element("small"));
      rows.set(recording, element("li", {}, link, element("div", { className: "hits" })));
    }
    const row = rows.get(recording);
    const [link, hits] = row.children;
    Object.assign(link, { href: addressOf(recording), ariaCurrent: recording === current });
    setText(link.firstChild, recording.name);
    setText(link.lastChild, factsOf(recording));
    const found = (query && recording.job?.hits) || [];
    if (hits.dataset.shown !== JSON.stringify(found)) hits.replaceChildren(...found.map((hit) => hitLink(recording, hit)));
    hits.dataset.shown = JSON.stringify(found);
    if ($("jobs").children[place] !== row) $("jobs").insertBefore(row, $("jobs").children[place] ?? null);
  });
  const all = links();
  const stop = all.find((link) => link === document.activeElement) ?? rows.get(current)?.firstChild ?? all[0];
  for (const link of all) link.tabIndex = link === stop ? 0 : -1;
  show($("recordings"), listed.length || query || $("search").value, $("choose"));
  show($("none-found"), query && !listed.length);
  show($("more"), hasMore, $("search"));
}

const links = () => [...$("jobs").querySelectorAll("a")];

function factsOf(recording) {
  const { job } = recording;
  const date = job && new Date(1000 * job.created_at).toLocaleString("en", { dateStyle: "medium", timeStyle: "short" });
  return [date, job?.duration && clock(job.duration), job?.status !== "completed" && statusOf(recording)].filter(Boolean).join(" · ");
}

function hitLink(recording, { start, text }) {
  return element("a", { href: `${addressOf(recording)}&t=${start}` }, element("small", {}, clock(start)), " ", element("bdi", {}, text));
}

$("recordings").addEventListener("keydown", (event) => {
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (!step) return;
  event.preventDefault();
  const stops = [$("search"), ...links()];
  stops[stops.indexOf(document.activeElement) + step]?.focus();
});
