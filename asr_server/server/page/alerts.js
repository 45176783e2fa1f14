// The error line, and the form that asks for a key.

import { $, setText, show } from "./dom.js";
import { credentials } from "./server.js";

const errors = new Map(); // by the part of the page that met each. The latest is shown

export function showError(error, from = "action") {
  const isFirstAsk = error.status === 401 && !credentials.key;
  if (error.status === 401 && $("key-form").hidden) {
    $("key-form").hidden = false;
    $("key").focus();
  }
  if (isFirstAsk || errors.get(from)?.message === error.message) return;
  errors.delete(from);
  errors.set(from, error);
  draw();
}

// One part's success must not wipe out another's error. But once the server answers, it is not away.
export function clearError(from = "action") {
  errors.delete(from);
  if (from === "server" && errors.get("action")?.status === 0) errors.delete("action");
  draw();
}

function draw() {
  setText($("error"), [...errors.values()].at(-1)?.message ?? "");
  $("error").hidden = !errors.size;
}

export function acceptKey() {
  show($("key-form"), false, $("choose"));
}

export function onKey(use) {
  $("key-form").onsubmit = (event) => {
    event.preventDefault();
    const key = $("key").value.trim();
    if (!/^[!-~]+$/.test(key)) return showError(new Error("A key has no spaces or accents. Check it."), "server");
    credentials.key = key;
    use();
  };
}
