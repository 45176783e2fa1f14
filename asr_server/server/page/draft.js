// A job's transcript as it is being corrected: the edits, their undoing, and their way to the server.
//
// An edit is { id, text, speaker }. Until the server has it, it is also in the browser's storage.

import { call, getJson, jobPath } from "./server.js";

const RETRY_MS = 3000;

const stateOf = ({ id, text, speaker }) => ({ id, text: text.trim(), speaker: speaker ?? "" });
const isSame = (a, b) => a.text === b.text && a.speaker === b.speaker;

export const forgetEdits = (id) => withStorage((storage) => storage.removeItem(id));

function withStorage(use) {
  try {
    return use(localStorage);
  } catch {} // it is full or forbidden, and then closing the tab still warns
}

export class Draft extends EventTarget {
  segments = new Map(); // by id, as they are shown
  conflicts = [];
  error = null;
  #unsaved = new Map(); // by id: the state that the server was last known to have
  #done = [];
  #undone = [];
  #saving = Promise.resolve();
  #retry = null;

  static async open(id) {
    const draft = Object.assign(new Draft(), { id });
    for (const { edit, saved } of withStorage((storage) => JSON.parse(storage.getItem(id))) ?? []) {
      draft.segments.set(edit.id, { ...edit });
      draft.#unsaved.set(edit.id, saved);
    }
    await draft.#catchUp();
    draft.save();
    return draft;
  }

  get isSaved() {
    return !this.#unsaved.size;
  }

  get canUndo() {
    return this.#done.length > 0;
  }

  get canRedo() {
    return this.#undone.length > 0;
  }

  // `edits` are undone together. Each may leave out what stays.
  change(edits) {
    const before = this.#apply(edits);
    if (before.length) [this.#done, this.#undone] = [[...this.#done, before], []];
    this.#tell("state");
  }

  undo() {
    return this.#replay(this.#done, this.#undone);
  }

  redo() {
    return this.#replay(this.#undone, this.#done);
  }

  // Resolves once the server has everything, or a try has failed.
  save() {
    const next = this.#saving.then(() => this.#saveAll());
    return (this.#saving = next);
  }

  resolve(keepMine) {
    const theirs = this.conflicts.splice(0).map((id) => this.#unsaved.get(id));
    if (!keepMine) this.change(theirs);
    this.save();
  }

  #replay(from, to) {
    const edits = from.pop();
    if (edits) to.push(this.#apply(edits));
    this.#tell("state");
    return edits?.[0]?.id;
  }

  #apply(edits) {
    const before = [];
    for (const edit of edits) {
      const segment = this.segments.get(edit.id);
      const { expected, ...wanted } = edit;
      const [old, next] = [stateOf(segment), { ...stateOf(segment), ...wanted }];
      // An undo leaves alone what another tab has changed since.
      if (isSame(old, next) || !isSame(old, { ...old, ...expected })) continue;
      const changed = ["text", "speaker"].filter((name) => old[name] !== next[name]);
      const only = (state) => Object.fromEntries(changed.map((name) => [name, state[name]]));
      before.push({ id: edit.id, ...only(old), expected: only(next) });
      if (!this.#unsaved.has(edit.id)) this.#unsaved.set(edit.id, old);
      const words = next.text === old.text ? segment.words : null; // the server times the new ones
      this.segments.set(edit.id, { ...segment, ...next, words });
    }
    this.#store();
    this.#tell("segments");
    this.save();
    return before;
  }

  async #saveAll() {
    try {
      while (this.#unsaved.size && !this.conflicts.length) {
        await this.#send().catch((error) => (error.status === 409 ? this.#catchUp() : Promise.reject(error)));
      }
      this.error = null;
    } catch (error) {
      this.error = error;
      clearTimeout(this.#retry);
      if (error.status !== 404) this.#retry = setTimeout(() => this.save(), RETRY_MS);
    }
    this.#tell("state");
  }

  async #send() {
    const edits = [...this.#unsaved.keys()].map((id) => stateOf(this.segments.get(id)));
    const body = JSON.stringify({ revision: this.revision, segments: edits });
    const answer = await getJson(jobPath(this.id, "/content"), { method: "PATCH", body });
    const timed = new Map(answer.segments.map((segment) => [segment.id, segment]));
    this.revision = answer.revision;
    for (const edit of edits) {
      const segment = this.segments.get(edit.id);
      this.#unsaved.set(edit.id, edit);
      if (!isSame(edit, stateOf(segment))) continue; // it has been changed again
      this.#unsaved.delete(edit.id);
      if (timed.has(edit.id)) this.segments.set(edit.id, timed.get(edit.id));
    }
    this.#store();
    this.#tell("segments");
  }

  // Take the server's transcript, and put the unsaved edits on top.
  async #catchUp() {
    const response = await call(jobPath(this.id, "/content?response_format=verbose_json"));
    this.result = await response.json();
    this.revision = Number(response.headers.get("ETag").match(/\d+/)[0]);
    const theirs = new Map(this.result.segments.map((segment) => [segment.id, segment]));
    const emptied = [...this.segments.values()].map((segment) => [segment.id, { ...segment, text: "", words: null }]);
    const merged = new Map([...emptied, ...theirs]);
    for (const [id, saved] of this.#unsaved) {
      const [mine, now] = [stateOf(this.segments.get(id)), stateOf(merged.get(id))];
      // Each side keeps what only it has changed.
      const pick = (name) => (mine[name] === saved[name] ? now[name] : mine[name]);
      const clashes = (name) => now[name] !== saved[name] && now[name] !== pick(name);
      if (clashes("text") || clashes("speaker")) this.conflicts.push(id);
      const words = pick("text") === now.text ? merged.get(id).words : null;
      merged.set(id, { start: 0, end: 0, ...merged.get(id), text: pick("text"), speaker: pick("speaker"), words });
      this.#unsaved.set(id, now);
    }
    this.segments = new Map([...merged].sort(([a], [b]) => a - b));
    this.#tell("segments");
  }

  #store() {
    const rows = [...this.#unsaved].map(([id, saved]) => ({ edit: stateOf(this.segments.get(id)), saved }));
    withStorage((storage) => (rows.length ? storage.setItem(this.id, JSON.stringify(rows)) : storage.removeItem(this.id)));
  }

  #tell(kind) {
    this.dispatchEvent(new Event(kind));
  }
}
