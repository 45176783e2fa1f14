// The recordings: files on their way to the server, and the jobs that it keeps.
//
// Each is { name, file?, choices?, job?, result?, error?, sent?, liveText? }. `result` is the answer of
// a server that has no jobs, and `sent` is the share of a file that is being uploaded.

import { fieldsOf } from "./choices.js";
import { call, getJson, jobPath, upload } from "./server.js";

const PAGE = 50;

export const isBusy = ({ job, sent }) => sent !== undefined || ["queued", "running"].includes(job?.status);

export function statusOf({ job, result, error, sent }) {
  const percent = (share) => (share ? `, ${Math.floor(100 * share)}%` : "");
  if (sent !== undefined) return sent < 1 ? `Uploading${percent(sent)}` : "Transcribing";
  if (!job) return result ? "Done" : error ? "Not sent" : "Cancelled";
  if (job.status === "queued" && job.warnings.length) return `Waiting. ${job.warnings.at(-1)}`;
  const names = { queued: "Waiting", completed: "Done", failed: "Failed", cancelled: "Cancelled" };
  return names[job.status] ?? `Transcribing${percent(job.progress)}`;
}

export class Recordings {
  all = []; // the newest first
  hasMore = false;
  #pages = 1;
  #uploads = Promise.resolve(); // one at a time, so that the first file is soon at work
  #changes = 0; // a list that was asked for before a change is out of date

  constructor(onChange) {
    this.onChange = onChange;
  }

  add(file, choices, liveText) {
    const key = crypto.getRandomValues(new Uint32Array(4)).join("-"); // makes a retry safe
    const recording = { name: file.name, file, choices, liveText, key };
    this.all.unshift(recording);
    this.send(recording);
    return recording;
  }

  send(recording) {
    Object.assign(recording, { sent: 0, error: null, control: new AbortController() });
    const { signal } = recording.control;
    this.onChange();
    this.#uploads = this.#uploads.then(async () => {
      try {
        if (!signal.aborted) await this.#upload(recording, signal);
      } catch (error) {
        recording.error = signal.aborted ? null : error;
      }
      if (recording.control.signal === signal) recording.sent = undefined;
      this.#changed();
    });
  }

  // Run a failed job again, from the audio that the server has kept.
  async retry(recording, choices) {
    const fieldsIn = ({ keywords, ...others }) => ({
      ...Object.fromEntries(fieldsOf({ ...others, keywords: [] })),
      ...(keywords.length && { keywords }),
    });
    // A field that is left out stays as it was, so a choice that was taken back must be cleared.
    const earlier = Object.keys(recording.choices ? fieldsIn(recording.choices) : {});
    const cleared = Object.fromEntries(earlier.map((name) => [name, name === "keywords" ? [] : "auto"]));
    const body = JSON.stringify({ ...cleared, ...fieldsIn(choices) });
    recording.job = await getJson(jobPath(recording.job.id, "/retry"), { method: "POST", body });
    recording.choices = choices;
    this.#changed();
  }

  async cancel(recording) {
    recording.control?.abort();
    recording.sent = undefined;
    if (recording.job) recording.job = await getJson(jobPath(recording.job.id, "/cancel"), { method: "POST" });
    this.#changed();
  }

  async delete(recording) {
    recording.control?.abort();
    if (recording.job) {
      await call(jobPath(recording.job.id), { method: "DELETE" }).catch((error) => {
        if (error.status !== 404) throw error;
      });
    }
    this.all = this.all.filter((other) => other !== recording);
    this.#changed();
  }

  showOlder() {
    this.#pages += 1;
    return this.refresh();
  }

  async refresh() {
    const changes = this.#changes;
    const jobs = [];
    let page = { has_more: true };
    for (let number = 0; number < this.#pages && page.has_more; number++) {
      page = await getJson(`audio/jobs?limit=${PAGE}${number ? `&after=${page.last_id}` : ""}`);
      jobs.push(...page.data);
    }
    if (changes !== this.#changes) return;
    const known = new Map(this.all.map((recording) => [recording.job?.id, recording]));
    const listed = jobs.map((job) => Object.assign(known.get(job.id) ?? { name: job.filename || job.id }, { job }));
    this.all = [...this.all.filter((recording) => !recording.job), ...listed];
    this.hasMore = page.has_more;
    this.onChange();
  }

  async #upload(recording, signal) {
    const onUpload = (share) => {
      recording.sent = share;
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
    const job = await send("audio/jobs", [...fields, ["keep", "true"]], { "Idempotency-Key": recording.key });
    this.all = this.all.filter((other) => other.job?.id !== job.id);
    recording.job = job;
  }

  #changed() {
    this.#changes += 1;
    this.onChange();
  }
}
