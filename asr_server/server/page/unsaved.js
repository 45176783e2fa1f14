// Edits that the server does not have yet, in the browser's storage. Each tab has entries of its own.
//
// An entry is { version, changes, undoing }: the changes, and those that lead back to the text that
// they were made on. Those of a tab that has gone are taken over by any other.

const VERSION = 1;
const ANSWER_MS = 300;
const TAB = crypto.getRandomValues(new Uint32Array(2)).join("-");
const KEY = /^(job_[0-9a-f]+)(?: (\S+))?$/; // release 0.1.0 had one entry for all tabs

const channel = new BroadcastChannel("asr-server");
const listeners = new Set();

function withStorage(use) {
  try {
    return use(localStorage);
  } catch {} // it is full or forbidden, and then closing the tab still warns
}

// Returns whether it is stored.
export function keepUnsaved(id, entry) {
  const key = `${id} ${TAB}`;
  return withStorage((storage) => (entry ? storage.setItem(key, JSON.stringify({ version: VERSION, ...entry })) : storage.removeItem(key)) ?? true);
}

const allKeys = () => (withStorage((storage) => Object.keys(storage)) ?? []).map((key) => key.match(KEY)).filter(Boolean);

export function forgetUnsaved(id) {
  for (const [key, own] of allKeys()) if (own === id) localStorage.removeItem(key);
}

// The entries of the tabs that do not answer, each as { id, read(), remove() }.
export async function orphans() {
  if (allKeys().every(([, , tab]) => tab === TAB)) return [];
  const alive = new Set([TAB]);
  const note = (message) => alive.add(message.alive);
  listeners.add(note);
  channel.postMessage({ asks: true });
  await new Promise((resolve) => setTimeout(resolve, ANSWER_MS));
  listeners.delete(note);
  return allKeys().filter(([, , tab]) => !tab || !alive.has(tab)).map(([key, id]) => ({
    id,
    read: () => withStorage((storage) => JSON.parse(storage.getItem(key))),
    remove: () => localStorage.removeItem(key),
  }));
}

export const tellSaved = (id, revision) => channel.postMessage({ saved: id, revision });
export const onSavedElsewhere = (use) => listeners.add(({ saved, revision }) => saved && use(saved, revision));

channel.onmessage = ({ data }) => {
  if (data.asks) channel.postMessage({ alive: TAB });
  for (const listener of listeners) listener(data);
};
