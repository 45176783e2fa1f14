// The error line, and the form that asks for a key.

import { $, setText, show } from "./dom.js";
import { credentials } from "./server.js";

let source = null; // of the error that is shown

export function showError(error, from = "action") {
  const isFirstAsk = error.status === 401 && !credentials.key;
  if (error.status === 401 && $("key-form").hidden) {
    $("key-form").hidden = false;
    $("key").focus();
  }
  if (isFirstAsk) return;
  source = from;
  setText($("error"), error.message);
  $("error").hidden = false;
}

// One part's success must not wipe out another's error.
export function clearError(from = "action") {
  if (source !== from) return;
  $("error").textContent = "";
  $("error").hidden = true;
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
