// The open recording: its state, its player and its text.

import { clearError, showError } from "./alerts.js";
import { languageNames } from "./choices.js";
import { $, clock, element, setText, show } from "./dom.js";
import { download } from "./downloads.js";
import { Draft } from "./draft.js";
import { Editor } from "./editor.js";
import { setUpFind } from "./find.js";
import { Player } from "./player.js";
import { isBusy, statusOf } from "./recordings.js";
import { call, jobPath } from "./server.js";
import { setUpSpeakers } from "./speakers.js";
import { TranscriptView } from "./transcript.js";
import { setUpTransport } from "./transport.js";

export class Workspace {
  recording = null;
  view = new TranscriptView($("transcript"));
  editor = new Editor(this.view);
  #player = new Player($("player"), $("audio"), $("waveform"), $("unplayable"), (...at) => this.view.follow(...at));
  #result = null; // that is shown
  #loading = new WeakSet(); // recordings whose text or audio is on its way

  constructor() {
    setUpFind(this.editor);
    setUpSpeakers(this.editor);
    setUpTransport(this.#player, this.view.box);
    $("downloads").onclick = ({ target }) => {
      clearError();
      if (target.dataset.kind) download(target.dataset.kind, this.recording, this.editor).catch(showError);
    };
  }

  open(recording) {
    this.editor.use(null);
    this.view.clear();
    [this.recording, this.#result] = [recording, null];
    clearError();
    this.#player.load(recording?.file);
    for (const delta of recording?.liveText ?? []) this.view.addLive(...delta);
    this.update();
  }

  update() {
    const { recording } = this;
    show($("result"), recording, $("choose"));
    const failure = recording?.error ?? recording?.job?.error;
    failure ? showError(failure, "recording") : clearError("recording");
    if (!recording) return;
    const { name, file, job, sent, isLive } = recording;
    if (!this.#result && (recording.result || recording.draft)) this.#showText();
    if (job?.status === "completed") this.#fetch(recording);
    const hasFailed = job?.status === "failed";
    const share = sent < 1 ? sent : job?.progress;
    share ? ($("progress").value = share) : $("progress").removeAttribute("value");
    setText($("name"), name);
    setText($("status"), isLive ? "Listening" : this.#summary() || statusOf(recording));
    setText($("again"), (job && !hasFailed) || recording.result ? "Transcribe again" : "Try again");
    const shown = {
      progress: isBusy(recording),
      cancel: isBusy(recording),
      again: (file || hasFailed) && !isBusy(recording),
      keep: recording.liveText && file,
      delete: !isLive && !isBusy(recording),
      downloads: this.#result,
      legend: this.#result?.text && recording.draft,
      notes: this.#result?.warnings,
    };
    for (const [id, isShown] of Object.entries(shown)) show($(id), isShown);
    if (!this.editor.draft) show($("find-form"), false);
  }

  #summary() {
    if (!this.#result) return "";
    const { text, languages, duration } = this.#result;
    if (!text) return "No speech was found";
    const notes = [...languages.map(({ code }) => languageNames.of(code)), clock(duration)];
    const { job } = this.recording;
    const expiry = job?.expires_at;
    if (expiry) notes.push(`kept until ${new Date(1000 * expiry).toLocaleDateString("en", { dateStyle: "medium" })}`);
    else if (job) notes.push("kept until you delete it");
    else notes.push("this server keeps no jobs, so the text cannot be corrected here");
    return notes.join(" · ");
  }

  #showText() {
    const { draft, result } = this.recording;
    this.#result = draft?.result ?? result;
    this.view.clear();
    draft ? this.editor.use(draft) : this.view.show(result.segments, false);
    this.#player.outline(this.#result);
    $("downloads").querySelector("[data-kind=md]").hidden = !draft;
    const warnings = this.#result.warnings ?? [];
    $("warnings").replaceChildren(...warnings.map((warning) => element("li", {}, warning)));
    $("notes").firstElementChild.textContent = `${warnings.length} warning${warnings.length > 1 ? "s" : ""}`;
    $("notes").open = warnings.join("").length < 200;
  }

  // After a failure, the next poll of the server tries again.
  async #fetch(recording) {
    if (this.#loading.has(recording) || (recording.draft && recording.file)) return;
    this.#loading.add(recording);
    try {
      recording.draft ??= await Draft.open(recording.job.id);
      this.update();
      if (!recording.file) {
        recording.file = new File([await (await call(jobPath(recording.job.id, "/audio"))).blob()], recording.name);
        if (recording === this.recording) this.#player.load(recording.file, this.#result);
      }
      clearError("fetching");
      this.update();
    } catch (error) {
      showError(error, "fetching");
    }
    this.#loading.delete(recording);
  }
}
