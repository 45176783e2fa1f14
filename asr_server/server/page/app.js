// Wires the parts together, and keeps in touch with the server.

import { acceptKey, clearError, onKey, showError } from "./alerts.js";
import { showCalls } from "./calls.js";
import { choices, loadModels } from "./choices.js";
import { $, saveFile } from "./dom.js";
import { forgetEdits } from "./draft.js";
import { showList } from "./list.js";
import { Recorder } from "./recorder.js";
import { isBusy, Recordings } from "./recordings.js";
import { Workspace } from "./workspace.js";

const BUSY_POLL_MS = 1000;
const IDLE_POLL_MS = 10_000;

const workspace = new Workspace();
const recordings = new Recordings(update);
const recorder = new Recorder({
  onStart: () => open({ name: "Microphone", isLive: true }),
  onDelta: (turn, text) => workspace.view.addLive(turn, text),
  onStop: (...recorded) => open(recordings.add(...recorded)),
});
let polledAt = -Infinity;
let isPolling = false;
let needsModels = true;
let lastError = null;

function update() {
  const { recording } = workspace;
  workspace.update();
  showList(recordings, recording, (chosen) => {
    if (recorder.isRecording) return;
    open(chosen);
    $("name").focus();
  });
  showCalls(recording?.job || recording?.result ? recording : { name: "recording.mp3", choices: choices() });
  if (recording?.job && location.hash !== `#${recording.job.id}`) history.replaceState(null, "", `#${recording.job.id}`);
}

function open(recording) {
  workspace.open(recording);
  update();
}

function add(files) {
  const [first] = [...files].map((file) => recordings.add(file, choices()));
  if (first && !recorder.isRecording) open(first);
}

async function poll() {
  if (isPolling) return;
  isPolling = true;
  try {
    if (needsModels) await loadModels();
    await recordings.refresh().catch((error) => error.code === "jobs_unavailable" || Promise.reject(error));
    [needsModels, lastError] = [false, null];
    acceptKey();
    clearError("server");
    const asked = recordings.all.find(({ job }) => `#${job?.id}` === location.hash) ?? recordings.all[0];
    workspace.recording || !asked ? update() : open(asked);
  } catch (error) {
    [needsModels, lastError] = [true, error];
    showError(error, "server");
  }
  [isPolling, polledAt] = [false, performance.now()];
}

setInterval(() => {
  const wait = lastError || recordings.all.some(isBusy) ? BUSY_POLL_MS : IDLE_POLL_MS;
  if (lastError?.status !== 401 && !document.hidden && performance.now() > polledAt + wait) poll();
}, 250);
onKey(async () => {
  await poll();
  if (!lastError) recordings.all.filter(({ error }) => error?.status === 401).forEach((each) => recordings.send(each));
});

$("choose").onclick = () => $("file").click();
$("file").onchange = () => {
  add($("file").files);
  $("file").value = ""; // so that the same file can be chosen again
};
$("again").onclick = () => {
  const { recording } = workspace;
  if (recording.job?.status === "failed") return recordings.retry(recording, choices()).catch(showError);
  if (recording.job || recording.result) return open(recordings.add(recording.file, choices(), recording.liveText));
  recordings.send(Object.assign(recording, recording.error?.status === 400 && { choices: choices() }));
};
$("keep").onclick = () => saveFile(workspace.recording.file, workspace.recording.name);
$("cancel").onclick = () => recordings.cancel(workspace.recording).catch(showError);
$("delete").onclick = async () => {
  const { recording } = workspace;
  if (!confirm(`Erase ${recording.name} and its text from the server?`)) return;
  try {
    await recordings.delete(recording);
    forgetEdits(recording.job?.id);
    open(recordings.all[0] ?? null);
  } catch (error) {
    showError(error);
  }
};
$("more").onclick = () => recordings.showOlder().catch(showError);
for (const id of ["model", "language", "speakers", "keywords"]) $(id).addEventListener("change", update);
for (const kind of ["dragover", "dragleave", "drop"]) {
  document.addEventListener(kind, (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    $("drop").classList.toggle("over", kind === "dragover");
    if (kind === "drop") add(event.dataTransfer.files);
  });
}
addEventListener("beforeunload", (event) => {
  const isUnsent = ({ job, result, sent, liveText }) => !job && !result && (sent !== undefined || liveText);
  if (recorder.isRecording || !workspace.editor.isSaved || recordings.all.some(isUnsent)) event.preventDefault();
});
update();
poll();
