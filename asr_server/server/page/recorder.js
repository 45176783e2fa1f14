// The microphone's button. Live text is shown meanwhile, and then the whole goes as a file.

import { showError } from "./alerts.js";
import { choices } from "./choices.js";
import { $ } from "./dom.js";
import { openLive } from "./live.js";
import { openMicrophone } from "./microphone.js";

const DOUBLE_CLICK_MS = 700;

export class Recorder {
  #stop = null;
  #readyAt = 0;

  constructor({ onStart, onDelta, onStop }) {
    const start = async () => {
      const [microphone, chosen, liveText] = [await openMicrophone(), choices(), []];
      const hear = (...delta) => liveText.push(delta) && onDelta(...delta);
      const live = openLive(chosen, microphone.rate, { onDelta: hear, onError: showError });
      microphone.sendTo((pcm) => live.send(pcm));
      this.#stop = () => {
        this.#stop = null;
        live.close();
        onStop(microphone.stop(), chosen, liveText);
      };
      onStart();
    };
    $("record").onclick = async ({ detail }) => {
      if (detail > 1 || performance.now() < this.#readyAt) return;
      this.#readyAt = Infinity;
      this.isRecording ? this.#stop() : await start().catch(showError);
      this.#readyAt = performance.now() + DOUBLE_CLICK_MS;
      $("record").textContent = this.isRecording ? "Stop recording" : "Use the microphone";
      $("record").classList.toggle("recording", this.isRecording);
    };
  }

  get isRecording() {
    return Boolean(this.#stop);
  }
}
