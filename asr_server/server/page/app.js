// Wires the parts together, follows the address, and keeps in touch with the server.

import { acceptKey, clearError, onKey, showError } from "./alerts.js";
import { showCalls } from "./calls.js";
import { choices, loadModels } from "./choices.js";
import { $, saveFile } from "./dom.js";
import { Drafts } from "./drafts.js";
import { showList } from "./list.js";
import { Recorder } from "./recorder.js";
import { addressOf, isBusy, Recordings } from "./recordings.js";
import { showSaving } from "./saving.js";
import { call, jobPath } from "./server.js";
import { Voices } from "./voices.js";
import { Workspace } from "./workspace.js";

const BUSY_POLL_MS = 1000;
const IDLE_POLL_MS = 10_000;
const SEARCH_PAUSE_MS = 250;
const DOUBLE_TAP_MS = 1000;

const [drafts, voices] = [new Drafts(), new Voices()];
const workspace = new Workspace(drafts, voices, update);
const recordings = new Recordings(update);
const recorder = new Recorder({
  onStart: () => open({ name: "Microphone", isLive: true, address: "" }),
  onDelta: (turn, text) => workspace.view.addLive(turn, text),
  onStop: (...recorded) => open(recordings.add(...recorded)),
});
let polledAt = -Infinity;
let cancelledAt = -Infinity;
let isPolling = false;
let isStarting = true; // or starting again, after the server was away
let lastError = null;
let searching = null;

function update() {
  const { recording } = workspace;
  workspace.update();
  showSaved();
  showList(recordings, recording);
  showCalls(recording);
  if (recording?.job && location.hash === `#${recording.address}`) history.replaceState(null, "", addressOf(recording));
}

function showSaved() {
  showSaving(workspace.editor, drafts.unsaved, (id) => recordings.nameOf(id));
}

function open(recording) {
  history.pushState(null, "", recording ? addressOf(recording) : location.pathname);
  workspace.open(recording);
  update();
}

// The address is #JOB, or #JOB&t=SECONDS to play from there.
async function followAddress() {
  if (recorder.isRecording) return;
  const { hash } = location;
  const [address, seconds] = hash.slice(1).split("&t=");
  let failure = null;
  const recording = address ? await recordings.find(address).catch((error) => void (failure = error)) : null;
  if (hash !== location.hash) return;
  workspace.open(recording ?? null, seconds ? Number(seconds) || 0 : null);
  failure ? showError(failure, "address") : clearError("address");
  update();
}

function add(files) {
  const [first] = [...files].map((file) => recordings.add(file, choices()));
  if (first && !recorder.isRecording) open(first);
}

async function poll() {
  if (isPolling) return;
  isPolling = true;
  const unlessJobless = (error) => error.code === "jobs_unavailable" || Promise.reject(error);
  try {
    if (isStarting) await loadModels();
    await recordings.refresh(workspace.recording).catch(unlessJobless);
    if (isStarting) await Promise.all([workspace.recording || followAddress(), voices.load().catch(unlessJobless)]);
    [isStarting, lastError] = [false, null];
    acceptKey();
    clearError("server");
    recordings.sendWaiting();
    drafts.adoptOrphans();
    update();
  } catch (error) {
    [isStarting, lastError] = [true, error];
    showError(error, "server");
  }
  [isPolling, polledAt] = [false, performance.now()];
}

setInterval(() => {
  const isWaiting = lastError || recordings.isBusy || (workspace.recording && isBusy(workspace.recording));
  const isWanted = !document.hidden || recordings.atRisk.length || recordings.isBusy;
  if (lastError?.status !== 401 && isWanted && performance.now() > polledAt + (isWaiting ? BUSY_POLL_MS : IDLE_POLL_MS)) poll();
}, 250);
onKey(poll);
drafts.addEventListener("state", showSaved);
for (const kind of ["input", "compositionend"]) addEventListener(kind, showSaved);
addEventListener("hashchange", followAddress);
addEventListener("focus", () => (polledAt = -Infinity));

$("jobs").onclick = (event) => {
  const link = event.target.closest("a");
  if (link && recorder.isRecording) event.preventDefault();
  else if (link?.hash === location.hash) followAddress(); // a hit that is played once more
};
$("search").oninput = () => {
  clearTimeout(searching);
  searching = setTimeout(() => recordings.search($("search").value).catch((error) => showError(error, "server")), SEARCH_PAUSE_MS);
};
$("more").onclick = () => recordings.showOlder().catch((error) => showError(error, "server"));
$("choose").onclick = () => $("file").click();
$("file").onchange = () => {
  add($("file").files);
  $("file").value = ""; // so that the same file can be chosen again
};

// After Cancel, other buttons take its place under the finger.
function onAction(id, act) {
  $(id).onclick = async () => {
    if (performance.now() < cancelledAt + DOUBLE_TAP_MS) return $("name").focus();
    clearError();
    await act(workspace.recording)?.catch?.(showError);
  };
}

onAction("cancel", (recording) => {
  cancelledAt = performance.now();
  return recordings.cancel(recording);
});
onAction("again", async (recording) => {
  const { job, name, liveText } = recording;
  if (job?.status === "failed") return recordings.retry(recording, choices());
  if (!job && !recording.result) return recordings.send(recording, choices());
  const audio = recording.file ?? (await (await call(jobPath(job.id, "/audio"), { signal: null })).blob());
  recording.liveText = undefined; // the new one is the dictation's copy
  open(recordings.add(new File([audio], name), choices(), liveText));
});
onAction("keep", ({ file, name }) => saveFile(file, name));
onAction("rename", (recording) => {
  const name = prompt("A new name for this recording", recording.name);
  return name?.trim() && recordings.rename(recording, name);
});
onAction("delete", async (recording) => {
  if (!confirm(`Erase ${recording.name} and its text from the server?`)) return;
  await recordings.delete(recording);
  drafts.forget(recording.job?.id);
  if (recording === workspace.recording) open(null);
});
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
  if (recorder.isRecording || workspace.editor.hasUnfinishedText || drafts.unsaved.length || recordings.atRisk.length) event.preventDefault();
});
update();
poll();
