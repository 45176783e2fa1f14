// An audio worklet: hands the microphone's samples to the page, 100 ms at a time.

class Capture extends AudioWorkletProcessor {
  pcm = new Int16Array(sampleRate / 10);
  filled = 0;

  process([[samples]]) {
    for (const sample of samples ?? []) {
      this.pcm[this.filled++] = Math.max(-1, Math.min(1, sample)) * 32767;
      if (this.filled === this.pcm.length) {
        this.port.postMessage(this.pcm);
        this.filled = 0;
      }
    }
    return true;
  }
}

registerProcessor("capture", Capture);
