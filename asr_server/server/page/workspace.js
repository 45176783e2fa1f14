// The open recording: its state, its player and its text.

import { clearError, showError } from "./alerts.js";
import { languageNames } from "./choices.js";
import { $, clock, element, setText, show } from "./dom.js";
import { download } from "./downloads.js";
import { Editor } from "./editor.js";
import { setUpFind } from "./find.js";
import { Player } from "./player.js";
import { isBusy, statusOf } from "./recordings.js";
import { setUpSaving } from "./saving.js";
import { sentenceOf } from "./sentences.js";
import { base, getJson, jobPath } from "./server.js";
import { setUpSpeakers } from "./speakers.js";
import { setUpTiming } from "./timing.js";
import { TranscriptView } from "./transcript.js";
import { setUpTransport } from "./transport.js";

const TYPING_MS = 3000; // for so long after a key, the text does not scroll away under the caret

export class Workspace {
  recording = null;
  view = new TranscriptView($("transcript"));
  editor = new Editor(this.view);
  #player = new Player($("player"), $("audio"), $("waveform"), (...at) => this.#follow(...at), () => this.update());
  #result = null; // that is shown
  #loading = null; // the recording whose text is on its way
  #playFrom = null; // seconds, until the text and the audio are there

  constructor(drafts, voices, onChange) {
    Object.assign(this, { drafts, onChange });
    setUpFind(this.editor);
    setUpSaving(this.editor);
    setUpSpeakers(this.editor, voices);
    setUpTiming(this.editor, this.#player.audio);
    setUpTransport(this.#player, this.editor);
    $("downloads").onclick = ({ target }) => {
      clearError();
      if (target.dataset.kind) download(target.dataset.kind, this.recording, this.editor.draft).catch(showError);
    };
  }

  open(recording, playFrom = null) {
    this.#playFrom = playFrom;
    if (recording !== this.recording) {
      this.editor.use(null);
      this.view.clear();
      [this.recording, this.#result, this.#loading] = [recording, null, null];
      ["action", "fetching", "address"].forEach((source) => clearError(source));
      this.#player.load(recording?.file);
      for (const delta of recording?.liveText ?? []) this.view.addLive(...delta);
      document.body.classList.toggle("is-open", Boolean(recording));
      scrollTo(0, 0);
    }
    this.update();
  }

  update() {
    const { recording } = this;
    show($("result"), recording, $("choose"));
    const failure = recording?.error ?? recording?.job?.error;
    failure ? showError(failure, "recording") : clearError("recording");
    document.title = recording ? `${recording.name} · asr-server` : "asr-server";
    if (!recording) return;
    const { name, file, job, sent, isLive } = recording;
    if (!this.#result && recording.result) this.#showText(recording.result);
    if (job?.status === "completed") this.editor.draft ? this.editor.draft.catchUp(job.revision) : this.#fetch(recording);
    if (this.#playFrom !== null && this.#result && this.#player.isReady) this.#player.playFrom(this.#playFrom, (this.#playFrom = null));
    const hasFailed = job?.status === "failed";
    const share = sent < 1 ? sent : recording.progress;
    share ? ($("progress").value = share) : $("progress").removeAttribute("value");
    setText($("name"), name);
    setText($("status"), isLive ? "Listening" : this.#summary() || statusOf(recording));
    setText($("again"), (job && !hasFailed) || recording.result ? "Transcribe again" : "Try again");
    const shown = {
      progress: isBusy(recording),
      cancel: isBusy(recording),
      again: (file || hasFailed || job?.status === "completed") && !isBusy(recording),
      keep: recording.liveText && file,
      rename: job,
      delete: !isLive && !isBusy(recording),
      listening: isLive,
      downloads: this.#result,
      help: this.editor.draft,
      notes: this.#result?.warnings,
      unplayable: this.#result && this.#player.hasGivenUp,
    };
    for (const [id, isShown] of Object.entries(shown)) show($(id), isShown);
    if (!this.editor.draft) show($("find-form"), false);
  }

  #follow(seconds, isPlaying, hasJumped) {
    this.view.follow(seconds, hasJumped || (isPlaying && performance.now() > this.editor.typedAt + TYPING_MS));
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

  #showText(result, draft) {
    this.#result = result;
    this.view.clear();
    draft ? this.editor.use(draft) : this.view.show(result.segments.map(sentenceOf));
    this.#player.outline(result);
    for (const button of $("downloads").querySelectorAll("[data-kind=md], [data-kind=docx]")) button.hidden = !draft;
    const warnings = result.warnings ?? [];
    $("warnings").replaceChildren(...warnings.map((warning) => element("li", {}, warning)));
    $("notes").firstElementChild.textContent = `${warnings.length} warning${warnings.length > 1 ? "s" : ""}`;
    $("notes").open = warnings.join("").length < 200;
  }

  // After a failure, the next poll of the server tries again.
  async #fetch(recording) {
    if (this.#loading === recording) return;
    this.#loading = recording;
    const isCurrent = () => this.#loading === recording && !this.editor.draft;
    try {
      const draft = await this.drafts.get(recording.job.id);
      await draft.catchUp(recording.wasOpened ? Infinity : recording.job.revision);
      if (!isCurrent()) return;
      recording.wasOpened = true;
      this.#showText(draft.result, draft);
      clearError("fetching");
      this.#player.addSources(() => linksTo(recording.job));
      this.onChange();
    } catch (error) {
      if (!isCurrent()) return;
      this.#loading = null;
      showError(error, "fetching");
    }
  }
}

async function linksTo({ id }) {
  const { token, bytes } = await getJson(jobPath(id, "/playback"), { method: "POST" });
  const url = new URL(jobPath(id, `/playback?token=${token}`), base).href;
  return [{ url, bytes }, { url: `${url}&wav=true` }];
}
