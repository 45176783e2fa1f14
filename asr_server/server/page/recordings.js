// The recordings: files on their way to the server, and the jobs that it keeps.
//
// Each is { name, file?, choices?, job?, result?, error?, sent?, liveText? }. `result` is the answer of
// a server that has no jobs, and `sent` is the share of a file that is being uploaded.

import { fieldsOf } from "./choices.js";
import { call, getJson, jobPath, upload } from "./server.js";

const PAGE = 50;
const ABANDONED_MS = 60_000; // for which a cancelled upload may yet turn up as a job
const USUAL_SPEED = 10; // times real time, until a finished job shows the server's own

export const isBusy = ({ job, sent }) => sent !== undefined || ["queued", "running"].includes(job?.status);
export const addressOf = ({ job, address }) => `#${job?.id ?? address}`;
const randomKey = () => crypto.getRandomValues(new Uint32Array(4)).join("-");

export function statusOf({ job, result, error, sent, progress }) {
  const percent = (share) => (share ? `, ${Math.floor(100 * share)}%` : "");
  if (sent !== undefined) return sent < 1 ? `Uploading${percent(sent)}` : "Transcribing";
  if (!job) return result ? "Done" : error ? "Not sent" : "Cancelled";
  if (job.status === "queued" && job.warnings.length) return `Waiting. ${job.warnings.at(-1)}`;
  const names = { queued: "Waiting", completed: "Done", failed: "Failed", cancelled: "Cancelled" };
  return names[job.status] ?? `Transcribing${percent(progress)}`;
}

export class Recordings {
  query = ""; // that the list is of
  hasMore = false;
  #local = []; // those that were added here, the newest first
  #jobs = []; // those that the server has listed
  #known = new Map(); // by job
  #abandoned = new Map(); // when each cancelled upload was, by its key
  #wanted = { query: "", pages: 1 };
  #uploads = Promise.resolve(); // one at a time, so that the first file is soon at work
  #changes = 0; // a list that was asked for before a change is out of date
  #speed = USUAL_SPEED;

  constructor(onChange) {
    this.onChange = onChange;
  }

  get listed() {
    return [...this.#local.filter(({ job }) => !job), ...this.#jobs];
  }

  get isBusy() {
    return this.#abandoned.size > 0 || this.listed.some(isBusy);
  }

  // Those that closing the tab would lose: a file that waits to be sent, or the only copy of a dictation.
  get atRisk() {
    return this.#local.filter(({ job, result, sent, error, liveText }) =>
      job ? liveText && job.status === "cancelled" : !result && (sent !== undefined || isPassing(error) || liveText),
    );
  }

  nameOf(id) {
    return this.#known.get(id)?.name ?? "another recording";
  }

  async find(address) {
    const own = this.#local.find((each) => each.address === address) ?? this.#known.get(address);
    return own ?? this.#note(await getJson(jobPath(address)));
  }

  add(file, choices, liveText) {
    const recording = { name: file.name, file, choices, liveText, address: `new-${randomKey()}`, key: randomKey() };
    this.#local.unshift(recording);
    this.send(recording);
    return recording;
  }

  // With the same key, sending again makes no second job.
  send(recording, choices = recording.choices) {
    if (JSON.stringify(choices) !== JSON.stringify(recording.choices)) recording.key = randomKey();
    Object.assign(recording, { choices, sent: 0, error: null, control: new AbortController() });
    const { signal } = recording.control;
    this.onChange();
    this.#uploads = this.#uploads.then(async () => {
      try {
        if (!signal.aborted) await this.#upload(recording, signal);
      } catch (error) {
        if (!signal.aborted) recording.error = error;
      }
      if (recording.control.signal === signal) recording.sent = undefined;
      this.#changed();
    });
  }

  // Send again what failed only because the server was away, or wanted a key.
  sendWaiting() {
    for (const recording of this.#local.toReversed()) if (isPassing(recording.error)) this.send(recording);
  }

  // Run a failed job again, from the audio that the server has kept. A field that is left out would stay.
  async retry(recording, choices) {
    const cleared = { language: "auto", diarize: "auto", speakers: "auto" };
    const given = Object.fromEntries(fieldsOf({ ...choices, keywords: [] }));
    const body = JSON.stringify({ ...cleared, ...given, keywords: choices.keywords });
    this.#note(await getJson(jobPath(recording.job.id, "/retry"), { method: "POST", body }));
    this.#changed();
  }

  async rename(recording, filename) {
    this.#note(await getJson(jobPath(recording.job.id), { method: "PATCH", body: JSON.stringify({ filename }) }));
    this.#changed();
  }

  async cancel(recording) {
    this.#abandon(recording);
    if (recording.job) this.#note(await getJson(jobPath(recording.job.id, "/cancel"), { method: "POST" }));
    this.#changed();
  }

  async delete(recording) {
    this.#abandon(recording);
    if (recording.job) await erase(recording.job.id);
    this.#known.delete(recording.job?.id);
    [this.#local, this.#jobs] = [this.#local, this.#jobs].map((list) => list.filter((other) => other !== recording));
    this.#changed();
  }

  showOlder() {
    this.#wanted = { ...this.#wanted, pages: this.#wanted.pages + 1 };
    return this.refresh();
  }

  search(query) {
    this.#wanted = { query: query.trim(), pages: 1 };
    return this.refresh();
  }

  // `open` is asked after by itself, if it is not in the list.
  async refresh(open) {
    await this.#eraseAbandoned();
    const [changes, wanted, jobs] = [this.#changes, this.#wanted, []];
    let page = { has_more: true };
    for (let number = 0; number < wanted.pages && page.has_more; number++) {
      const query = { limit: PAGE, ...(wanted.query && { q: wanted.query }), ...(number && { after: page.last_id }) };
      page = await getJson(`audio/jobs?${new URLSearchParams(query)}`);
      jobs.push(...page.data);
    }
    const isApart = open?.job && !jobs.some(({ id }) => id === open.job.id);
    const apart = isApart && (await getJson(jobPath(open.job.id)).catch((error) => void (open.error = error)));
    if (changes !== this.#changes || wanted !== this.#wanted) return;
    const done = jobs.find(({ status, duration }) => status === "completed" && duration > 60);
    if (done) this.#speed = done.duration / Math.max(1, done.finished_at - done.started_at);
    if (apart) this.#note(apart);
    [this.#jobs, this.hasMore, this.query] = [jobs.map((job) => this.#note(job)), page.has_more, wanted.query];
    this.onChange();
  }

  #note(job, recording = this.#known.get(job.id) ?? {}) {
    this.#known.set(job.id, Object.assign(recording, { job, name: job.filename || job.id, error: null }));
    // The server finishes many windows at once, so in between the share is estimated from the time.
    recording.runningSince = job.status === "running" ? (recording.runningSince ?? performance.now()) : undefined;
    const expected = ((performance.now() - recording.runningSince) / 1000) * (this.#speed / job.duration);
    const estimate = Number.isFinite(expected) ? Math.min(Math.tanh(expected), job.progress + 300 / job.duration, 0.99) : 0;
    recording.progress = job.status === "running" ? Math.max(job.progress, estimate, recording.progress ?? 0) : 0;
    return recording;
  }

  #abandon(recording) {
    recording.control?.abort();
    if (recording.sent > 0 && !recording.job) this.#abandoned.set(recording.key, performance.now());
    Object.assign(recording, { sent: undefined, key: randomKey() });
  }

  async #eraseAbandoned() {
    for (const [key, at] of this.#abandoned) {
      const [job] = (await getJson(`audio/jobs?idempotency_key=${key}`)).data;
      if (job) await erase(job.id);
      if (job || performance.now() > at + ABANDONED_MS) this.#abandoned.delete(key);
    }
  }

  async #upload(recording, signal) {
    const onUpload = (share) => {
      if (!signal.aborted) recording.sent = share;
      this.onChange();
    };
    const send = async (path, fields, headers) =>
      JSON.parse(await upload(path, recording.file, fields, { signal, onUpload, headers }));
    const fields = fieldsOf(recording.choices);
    try {
      await call("audio/jobs?limit=1"); // a refusal is lost if it comes in the middle of an upload
    } catch (error) {
      if (error.code !== "jobs_unavailable") throw error;
      fields.push(["response_format", "verbose_json"], ["include[]", "subtitles"]);
      recording.result = await send("audio/transcriptions", fields);
      return;
    }
    if (signal.aborted) return;
    onUpload(Number.MIN_VALUE); // from here on, the server may get all of it
    const job = await send("audio/jobs", [...fields, ["keep", "true"]], { "Idempotency-Key": recording.key });
    this.#jobs = [this.#note(job, recording), ...this.#jobs.filter((other) => other.job.id !== job.id)];
  }

  #changed() {
    this.#changes += 1;
    this.onChange();
  }
}

const isPassing = (error) => [0, 401, 429, 502, 503, 504].includes(error?.status);
const erase = (id) => call(jobPath(id), { method: "DELETE" }).catch((error) => error.status === 404 || Promise.reject(error));
