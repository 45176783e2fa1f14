// Wires the controls to the server, the player and the transcript.

import { curlCall, pythonCall } from "./calls.js";
import { openMicrophone } from "./microphone.js";
import { Player } from "./player.js";
import { base, credentials, listModels, openLive, transcribe } from "./server.js";
import { TranscriptView } from "./transcript.js";

const $ = (id) => document.getElementById(id);
const player = new Player($("player"), $("audio"), $("waveform"), (...at) => view.follow(...at));
const view = new TranscriptView($("transcript"), player);
const languageNames = new Intl.DisplayNames(["en"], { type: "language" });

let models = [];
let file = null;
let result = null;
let work = null; // the AbortController of the upload in flight
let stopRecording = null;

function choices() {
  const keywords = $("keywords").value.split(/[,，、]/).map((word) => word.trim()).filter(Boolean);
  const count = $("speakers").value;
  const speakers = { ...(count && { diarize: "true" }), ...(Number(count) && { speakers: count }) };
  return { model: $("model").value, language: $("language").value, keywords, speakers };
}

function showError(error) {
  $("error").textContent = error?.message ?? "";
  $("error").hidden = !error;
  if (error?.status === 401) askForKey();
}

function askForKey() {
  $("key-form").hidden = false;
  $("key").focus();
}

function showStatus(text, fraction) {
  $("status").textContent = text;
  if (fraction >= 0 && fraction <= 1) $("progress").value = fraction;
  else $("progress").removeAttribute("value");
}

function showControls() {
  $("cancel").hidden = $("progress").hidden = !work;
  $("again").hidden = !file || Boolean(work || stopRecording);
  $("downloads").hidden = !result;
  $("legend").hidden = !result?.text;
  $("choose").disabled = Boolean(stopRecording);
  $("record").textContent = stopRecording ? "Stop recording" : "Use the microphone";
  $("record").classList.toggle("recording", Boolean(stopRecording));
  const call = [base, file?.name ?? "recording.mp3", choices(), Boolean(credentials.key)];
  $("curl").textContent = curlCall(...call);
  $("python").textContent = pythonCall(...call);
}

function showLanguages() {
  const chosen = $("language").value;
  const codes = models.find((model) => model.id === $("model").value)?.languages ?? [];
  const options = codes.map((code) => new Option(languageNames.of(code), code));
  options.sort((a, b) => a.text.localeCompare(b.text));
  $("language").replaceChildren(new Option("Detect", ""), ...options);
  $("language").value = codes.includes(chosen) ? chosen : "";
  showControls();
}

async function loadModels() {
  try {
    models = await listModels();
    $("model").replaceChildren(...models.map((model) => new Option(model.id, model.id)));
    $("key-form").hidden = true;
    showError(null);
  } catch (error) {
    error.status === 401 && !credentials.key ? askForKey() : showError(error);
  }
  showLanguages();
}

function begin(name, newFile) {
  work?.abort();
  [file, result, work] = [newFile, null, null];
  showError(null);
  view.clear();
  player.load(file);
  $("warnings").replaceChildren();
  $("name").textContent = name;
  $("result").hidden = false;
}

async function send(newFile) {
  if (!newFile || stopRecording) return;
  begin(newFile.name, newFile);
  const mine = (work = new AbortController());
  const started = performance.now();
  showStatus("Uploading");
  showControls();
  try {
    result = await transcribe(file, choices(), {
      signal: mine.signal,
      onUpload: (part) =>
        part < 1 ? showStatus(`Uploading, ${Math.floor(100 * part)}%`, part) : showStatus("Transcribing"),
      onSegment(segment) {
        view.addSegment(segment);
        showStatus("Transcribing", segment.end / player.duration);
      },
    });
    showResult((performance.now() - started) / 1000);
  } catch (error) {
    if (work !== mine) return; // another file has taken its place
    showStatus(mine.signal.aborted ? "Cancelled" : "Failed");
    if (!mine.signal.aborted) showError(error);
  }
  work = null;
  if (document.activeElement === $("cancel")) $("transcript").focus();
  showControls();
}

function showResult(seconds) {
  const spoken = result.languages.map(({ code }) => languageNames.of(code)).join(", ");
  const pace = `${result.duration.toFixed(0)} s of audio in ${seconds.toFixed(1)} s`;
  showStatus(result.text ? [spoken, pace].filter(Boolean).join(" · ") : "No speech was found");
  player.outline(result);
  for (const warning of result.warnings ?? []) {
    $("warnings").appendChild(document.createElement("li")).textContent = warning;
  }
}

// Live text while recording; then the whole goes as a file, for word times and subtitles.
async function record() {
  const microphone = await openMicrophone();
  begin("Microphone", null);
  let live = null;
  try {
    live = openLive(choices(), microphone.rate, {
      onDelta: (turn, text) => view.addLive(turn, text),
      onError: (message) => showError({ message }),
    });
  } catch {
    showError({ message: "A browser cannot send this key for live text. The recording goes on." });
  }
  microphone.listen((pcm) => live?.send(pcm));
  stopRecording = () => {
    stopRecording = null;
    live?.close();
    send(microphone.stop());
  };
  showStatus("Listening");
  showControls();
}

function plainText({ segments }) {
  const lines = segments.map(({ speaker, text }, index) =>
    speaker === segments[index - 1]?.speaker ? text : `\n${speaker}: ${text.trimStart()}`,
  );
  return `${lines.join("").trimStart()}\n`;
}

function download(kind) {
  const { type, srt, vtt, ...json } = result;
  json.usage = { type: "duration", seconds: Math.ceil(json.duration) };
  const content = { txt: plainText(json), srt, vtt, json: JSON.stringify(json) }[kind];
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([content]));
  link.download = `${file.name.replace(/\.[^.]*$/, "")}.${kind}`;
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

async function copy(button) {
  const source = $(button.dataset.copy);
  button.dataset.label ??= button.textContent;
  try {
    await navigator.clipboard.writeText(source.textContent);
    button.textContent = "Copied";
  } catch {
    getSelection().selectAllChildren(source); // plain HTTP has no clipboard
    button.textContent = "Selected: now copy it";
  }
  setTimeout(() => (button.textContent = button.dataset.label), 2000);
}

let opening = false;
$("record").onclick = async () => {
  if (stopRecording) return stopRecording();
  if (opening) return;
  opening = true;
  await record().catch(showError);
  opening = false;
};
$("choose").onclick = () => $("file").click();
$("file").onchange = () => {
  send($("file").files[0]);
  $("file").value = ""; // so that the same file can be chosen again
};
$("again").onclick = () => send(file);
$("cancel").onclick = () => work?.abort();
$("model").onchange = showLanguages;
$("language").onchange = $("speakers").onchange = $("keywords").oninput = showControls;
$("downloads").onclick = ({ target }) => target.dataset.kind && download(target.dataset.kind);
$("calls").addEventListener("click", ({ target }) => target.dataset.copy && copy(target));
$("key-form").onsubmit = (event) => {
  event.preventDefault();
  credentials.key = $("key").value.trim();
  loadModels();
};
for (const kind of ["dragover", "dragleave", "drop"]) {
  document.addEventListener(kind, (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    $("drop").classList.toggle("over", kind === "dragover");
    if (kind === "drop") send(event.dataTransfer.files[0]);
  });
}
loadModels();
