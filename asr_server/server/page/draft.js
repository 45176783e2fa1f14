// A job's transcript as it is being corrected: the document, its history, and its way to the server.

import { asItWas, changesFrom, editOf, hasChanges, withChanges } from "./changes.js";
import { merge } from "./merge.js";
import { Original } from "./original.js";
import { followed, sentenceOf } from "./sentences.js";
import { call, getJson, jobPath } from "./server.js";
import { keepUnsaved, tellSaved } from "./unsaved.js";

const PAUSE_MS = 600; // of typing, after which it is saved, and undone as one
const LONGEST_UNSAVED_MS = 5000;
const RETRY_MS = 3000;
const MOST_CHANGES = 1000; // in one request
const MOST_UNDONE = 500;

// Tells of "document" when another's edits have come in, and of "state" when saving has moved on.
export class Draft extends EventTarget {
  doc = [];
  conflicts = [];
  error = null;
  isSaved = true;
  #base = []; // the server's document, at `revision`
  #theirs = null; // a later one that conflicts, as { doc, revision }
  #unanswered = []; // the changes of requests that may yet have reached the server
  #done = [];
  #undone = [];
  #working = Promise.resolve();
  #timer = null;
  #unsavedSince = 0;

  static async open(id) {
    const draft = Object.assign(new Draft(), { id });
    const { doc, revision } = await draft.#fetch();
    draft.original = new Original(revision ? await getJson(draft.#path("&original=true")) : draft.result);
    [draft.#base, draft.doc, draft.revision] = [doc, draft.original.withPlaces(doc), revision];
    return draft;
  }

  get canUndo() {
    return this.#done.length > 0;
  }

  get canRedo() {
    return this.#undone.length > 0;
  }

  // `carets` has the caret before and after. Typing with no pause is undone as one.
  change(doc, carets, isTyping = false) {
    const [last, at] = [this.#done.at(-1), performance.now()];
    const goesOn = isTyping && last?.isTyping && last.after.doc === this.doc && at < last.at + PAUSE_MS;
    const before = goesOn ? this.#done.pop().before : { doc: this.doc, caret: carets[0] };
    this.#done = [...this.#done.slice(-MOST_UNDONE), { before, after: { doc, caret: carets[1] }, isTyping, at }];
    this.#undone = [];
    this.#set(doc, isTyping ? PAUSE_MS : 0);
  }

  // Both return where the caret belongs.
  undo() {
    return this.#replay(this.#done, this.#undone);
  }

  redo() {
    return this.#replay(this.#undone, this.#done);
  }

  // Resolves once the server has everything, or a try has failed.
  save() {
    return this.#inTurn(() => {});
  }

  // Takes in what others have saved, if there is anything later than this revision.
  catchUp(revision = Infinity) {
    const isNew = () => revision > (this.#theirs ?? this).revision;
    return isNew() ? this.#inTurn(() => isNew() && this.#catchUp()) : this.#working;
  }

  // Takes over the edits that a closed tab left behind.
  adopt(orphan) {
    return this.#inTurn(() => {
      const entry = this.isSaved && orphan.read();
      if (!entry) return;
      const { changes, undoing } = Array.isArray(entry) ? fromFirstRelease(entry, this.#base) : entry;
      const server = { doc: this.#base, revision: this.revision };
      this.#base = asItWas(server.doc, undoing);
      this.doc = withChanges(this.#base, changes);
      if (this.#store()) orphan.remove();
      this.#take(server);
    });
  }

  resolve(winner) {
    if (!this.#theirs) return;
    const { doc: otherChoice } = merge(this.#base, this.doc, this.#theirs.doc, winner === "mine" ? "theirs" : "mine");
    this.#take(this.#theirs, winner);
    this.#done.push({ before: { doc: this.original.withPlaces(otherChoice) }, after: { doc: this.doc } }); // so that no version is lost
    this.save();
  }

  // An undo leaves alone what someone else has changed since.
  #replay(from, to) {
    if (!from.length) return null;
    const { before, after } = from.pop();
    const doc = after.doc === this.doc ? before.doc : merge(after.doc, this.doc, before.doc).doc;
    const caret = before.caret && followed(before.doc, doc, before.caret);
    to.push({ before: { ...after, doc: this.doc }, after: { doc, caret } });
    this.#set(doc, 0);
    return caret;
  }

  #set(doc, wait) {
    if (this.isSaved) this.#unsavedSince = performance.now();
    this.doc = doc;
    if (this.#theirs) this.#take(this.#theirs); // the edit may have settled the conflict
    this.#store();
    const isLate = performance.now() > this.#unsavedSince + LONGEST_UNSAVED_MS;
    if (isLate) this.#unsavedSince = performance.now();
    this.#saveIn(isLate ? 0 : wait);
    this.#tell("state");
  }

  #saveIn(milliseconds) {
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.save(), milliseconds);
  }

  // Requests go one at a time, and each piece of work ends by saving.
  #inTurn(work) {
    this.#working = this.#working.then(async () => {
      try {
        await work();
        while (!this.isSaved && !this.#theirs) {
          await this.#send().catch((error) => (error.param === "revision" ? this.#catchUp() : Promise.reject(error)));
        }
        this.error = null;
      } catch (error) {
        this.error = this.isSaved ? null : error;
        if (this.error && error.status !== 404) this.#saveIn(RETRY_MS);
      }
      this.#tell("state");
    });
    return this.#working;
  }

  async #send() {
    const changes = changesFrom(this.#base, this.doc).slice(0, MOST_CHANGES);
    const body = JSON.stringify({ revision: this.revision, ...editOf(this.#base, changes) });
    this.#unanswered.push(changes);
    const { revision } = await getJson(jobPath(this.id, "/content"), { method: "PATCH", body });
    [this.#base, this.revision, this.#unanswered] = [withChanges(this.#base, changes), revision, []];
    this.#store();
    tellSaved(this.id, revision);
  }

  async #catchUp() {
    const server = await this.#fetch();
    for (const changes of this.#unanswered) if (hasChanges(server.doc, changes)) this.#base = withChanges(this.#base, changes);
    if (server.revision > this.revision) this.#unanswered = [];
    this.#take(server);
  }

  // With a conflict and no `winner`, all stays as it is until someone chooses.
  #take(server, winner) {
    const { doc, conflicts } = merge(this.#base, this.doc, server.doc, winner);
    [this.conflicts, this.#theirs] = conflicts.length && !winner ? [conflicts, server] : [[], null];
    if (!this.#theirs) [this.#base, this.doc, this.revision] = [server.doc, this.original.withPlaces(doc), server.revision];
    this.#store();
    this.#tell("document");
    this.#tell("state");
  }

  async #fetch() {
    const response = await call(this.#path());
    this.result = await response.json();
    return { doc: this.result.segments.map(sentenceOf), revision: Number(response.headers.get("ETag").match(/\d+/)[0]) };
  }

  #path(more = "") {
    return jobPath(this.id, `/content?response_format=verbose_json${more}`);
  }

  // A request with no answer may have arrived, so an edit that undoes it is still to be sent.
  #store() {
    const changes = changesFrom(this.#base, this.doc);
    this.isSaved = !changes.length && !this.#unanswered.length && !this.#theirs;
    return keepUnsaved(this.id, changes.length && { changes, undoing: changesFrom(this.doc, this.#base) });
  }

  #tell(kind) {
    this.dispatchEvent(new Event(kind));
  }
}

// That release stored texts alone: [{ edit, saved }], each as { id, text, speaker }.
function fromFirstRelease(rows, doc) {
  const change = ({ id, text, speaker }) => {
    const own = doc.find((sentence) => sentence.id === id) ?? { start: 0, end: 0, words: [] };
    const isSame = own.words.map(({ word }) => word).join("") === text;
    return { id, speaker, words: isSame ? own.words : sentenceOf({ start: own.start, end: own.end, text }).words };
  };
  return { changes: rows.map(({ edit }) => change(edit)), undoing: rows.map(({ saved }) => change(saved)) };
}
