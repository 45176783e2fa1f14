// The keys and buttons that play, go back and set the speed. The keys also work while typing.

import { $ } from "./dom.js";

const STEP_SECONDS = 3;

export function setUpTransport(player, editor) {
  const { box } = editor.view;
  const skip = (seconds) => player.seek(Math.max(0, player.audio.currentTime + seconds));
  const setSpeed = (step) => {
    const { selectedIndex, length } = $("speed");
    $("speed").selectedIndex = Math.min(length - 1, Math.max(0, selectedIndex + step));
    player.audio.playbackRate = player.audio.defaultPlaybackRate = Number($("speed").value);
  };
  const actions = {
    Escape: () => player.toggle(),
    F1: () => skip(-STEP_SECONDS),
    F2: () => skip(STEP_SECONDS),
    F3: () => setSpeed(-1),
    F4: () => setSpeed(1),
  };

  function actionFor({ key, ctrlKey, metaKey, target }) {
    if (ctrlKey || metaKey) return key === "Enter" && editor.draft && (() => player.playFrom(editor.timeAtCaret()));
    return key === " " && target === box && !editor.draft ? actions.Escape : actions[key];
  }

  document.addEventListener("keydown", (event) => {
    const action = actionFor(event);
    const isOthers = event.altKey || event.isComposing || event.target.closest("dialog");
    if (!action || isOthers || !player.isReady) return;
    event.preventDefault();
    action();
  });
  box.addEventListener("click", ({ target }) => target.matches(".word, .time") && player.seek(Number(target.dataset.start)));
  $("back").onclick = actions.F1;
  $("speed").onchange = () => setSpeed(0);
}
