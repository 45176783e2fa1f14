// The keys and buttons that play, go back and set the speed. The keys also work while typing.

import { $ } from "./dom.js";

const STEP_SECONDS = 3;

export function setUpTransport(player, box) {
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

  document.addEventListener("keydown", (event) => {
    const action = event.key === " " && event.target === box ? actions.Escape : actions[event.key];
    const isOthers = event.altKey || event.ctrlKey || event.isComposing || event.target.closest("dialog");
    if (!action || isOthers || player.box.hidden) return;
    event.preventDefault();
    action();
  });
  box.addEventListener("click", ({ target }) => target.dataset.start && player.seek(Number(target.dataset.start)));
  $("back").onclick = actions.F1;
  $("speed").onchange = () => setSpeed(0);
}
