// The audio element, and a waveform that shows and sets its position.

// Drawing needs the whole recording decoded in memory. Past these, the speech is outlined instead.
const MOST_BYTES = 200e6;
const MOST_SECONDS = 1800;
const BARS = 1000;

export class Player {
  #peaks = null;
  #file = null;

  constructor(box, audio, canvas, apology, onTime) {
    Object.assign(this, { box, audio, canvas, apology });
    const follow = () => {
      this.#draw();
      onTime(audio.currentTime, !audio.paused);
    };
    const everyFrame = () => {
      follow();
      if (!audio.paused) requestAnimationFrame(everyFrame);
    };
    audio.onplay = everyFrame;
    audio.onseeking = follow;
    audio.onloadedmetadata = () => {
      box.hidden = false;
      this.#measure(this.#file);
    };
    const giveUp = () => ([box.hidden, apology.hidden] = [true, !this.#file]);
    audio.onerror = giveUp;
    // A video plays on in silence if only its sound cannot be decoded.
    audio.ontimeupdate = () => {
      const hasPlayed = audio.played.length && audio.played.end(0) - audio.played.start(0) > 2;
      if (!hasPlayed || (audio.webkitAudioDecodedByteCount !== 0 && audio.mozHasAudio !== false)) return;
      audio.pause();
      giveUp();
    };
    canvas.onclick = (event) => this.seek((event.offsetX / canvas.clientWidth) * this.duration);
    new ResizeObserver(() => this.#draw()).observe(canvas);
    matchMedia("(prefers-color-scheme: dark)").onchange = () => this.#draw();
  }

  load(file, result) {
    this.audio.pause();
    URL.revokeObjectURL(this.audio.src);
    this.box.hidden = this.apology.hidden = true;
    [this.#file, this.#peaks, this.duration] = [file, null, 0];
    file ? (this.audio.src = URL.createObjectURL(file)) : this.audio.removeAttribute("src");
    this.audio.load();
    if (result) this.outline(result);
  }

  seek(seconds) {
    if (!this.box.hidden) this.audio.currentTime = seconds;
  }

  toggle() {
    if (!this.box.hidden) this.audio.paused ? this.audio.play().catch(() => {}) : this.audio.pause();
  }

  outline(result) {
    this.duration = result.duration;
    if (!this.#peaks) {
      this.#peaks = new Float32Array(BARS).fill(0.03);
      const bar = (seconds) => (seconds / result.duration) * BARS;
      for (const { start, end } of result.segments) this.#peaks.fill(0.5, bar(start), bar(end) + 1);
    }
    this.#draw();
  }

  async #measure(file) {
    const stated = this.audio.duration; // infinite for a browser's own recordings
    if (Number.isFinite(stated)) this.duration = stated;
    if (!file || file.size > (this.duration ? MOST_BYTES : MOST_BYTES / 20)) return;
    if (this.duration > MOST_SECONDS) return;
    const context = new OfflineAudioContext(1, 1, 8000);
    const sound = await context.decodeAudioData(await file.arrayBuffer()).catch(() => null);
    if (!sound || file !== this.#file) return;
    const peaks = new Float32Array(BARS);
    for (let channel = 0; channel < sound.numberOfChannels; channel++) {
      const samples = sound.getChannelData(channel);
      for (let at = 0; at < samples.length; at++) {
        const bar = Math.floor((at * BARS) / samples.length);
        peaks[bar] = Math.max(peaks[bar], Math.abs(samples[at]));
      }
    }
    const loudest = Math.max(1e-4, ...peaks);
    [this.#peaks, this.duration] = [peaks.map((peak) => peak / loudest), sound.duration];
    this.#draw();
  }

  #draw() {
    const { canvas } = this;
    const width = (canvas.width = canvas.clientWidth * devicePixelRatio);
    const height = (canvas.height = canvas.clientHeight * devicePixelRatio);
    if (!this.#peaks) return;
    const pen = canvas.getContext("2d");
    const style = getComputedStyle(canvas);
    const played = (this.audio.currentTime / this.duration) * width;
    const step = 3 * devicePixelRatio;
    for (let x = 0; x < width; x += step) {
      const first = Math.floor((x / width) * BARS);
      const peak = Math.max(...this.#peaks.subarray(first, first + Math.ceil((step / width) * BARS)));
      const size = Math.max(devicePixelRatio, peak * height);
      pen.fillStyle = style.getPropertyValue(x < played ? "--accent" : "--wave");
      pen.fillRect(x, (height - size) / 2, (step * 2) / 3, size);
    }
  }
}
