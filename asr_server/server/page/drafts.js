// The drafts of all the recordings that have been opened. Each goes on saving after another is opened.

import { Draft } from "./draft.js";
import { forgetUnsaved, onSavedElsewhere, orphans } from "./unsaved.js";

export class Drafts extends EventTarget {
  #opening = new Map(); // by job
  #open = new Map();

  constructor() {
    super();
    onSavedElsewhere((id, revision) => this.#open.get(id)?.catchUp(revision));
  }

  get unsaved() {
    return [...this.#open.values()].filter((draft) => !draft.isSaved);
  }

  async get(id) {
    if (!this.#opening.has(id)) this.#opening.set(id, Draft.open(id));
    try {
      const draft = await this.#opening.get(id);
      if (!this.#open.has(id)) draft.addEventListener("state", () => this.dispatchEvent(new Event("state")));
      this.#open.set(id, draft);
      return draft;
    } catch (error) {
      this.#opening.delete(id);
      throw error;
    }
  }

  forget(id) {
    forgetUnsaved(id);
    this.#opening.delete(id);
    this.#open.delete(id);
  }

  // Edits of another key's job stay where they are, until someone gives that key.
  async adoptOrphans() {
    for (const orphan of await orphans()) await (await this.get(orphan.id).catch(() => null))?.adopt(orphan);
  }
}
