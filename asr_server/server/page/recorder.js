// The microphone's button. Live text is shown meanwhile, and then the whole goes as a file.

import { showError } from "./alerts.js";
import { choices } from "./choices.js";
import { $, clock, setText } from "./dom.js";
import { openLive } from "./live.js";
import { openMicrophone } from "./microphone.js";

const DOUBLE_CLICK_MS = 700;
const QUIETEST_DECIBELS = -60;

export class Recorder {
  #stop = null;
  #readyAt = 0;

  constructor({ onStart, onDelta, onStop }) {
    const start = async () => {
      const [microphone, chosen, liveText] = [await openMicrophone(), choices(), []];
      const hear = (...delta) => liveText.push(delta) && onDelta(...delta);
      const live = openLive(chosen, microphone.rate, { onDelta: hear, onError: showError });
      let samples = 0;
      microphone.sendTo((pcm) => {
        live.send(pcm);
        const peak = pcm.reduce((most, sample) => Math.max(most, Math.abs(sample)), 1) / 32768;
        $("level").value = 1 - (20 * Math.log10(peak)) / QUIETEST_DECIBELS;
        setText($("timer"), clock((samples += pcm.length) / microphone.rate));
      });
      this.#stop = () => {
        this.#stop = null;
        live.close();
        this.#showState();
        onStop(microphone.stop(), chosen, liveText);
      };
      microphone.onEnded(() => {
        this.#stop?.();
        showError(new Error("The microphone has stopped, or was unplugged. What it heard until then is kept."));
      });
      onStart();
    };
    $("record").onclick = $("stop").onclick = async ({ detail }) => {
      if (detail > 1 || performance.now() < this.#readyAt) return;
      this.#readyAt = Infinity;
      this.isRecording ? this.#stop() : await start().catch(showError);
      this.#readyAt = performance.now() + DOUBLE_CLICK_MS;
      this.#showState();
    };
  }

  get isRecording() {
    return Boolean(this.#stop);
  }

  #showState() {
    $("record").textContent = this.isRecording ? "Stop recording" : "Use the microphone";
    $("record").classList.toggle("recording", this.isRecording);
  }
}
