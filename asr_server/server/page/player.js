// The audio element, and a waveform that shows and sets its position.
//
// It tries its sources in turn: the file itself, and then the server's conversion of it.

// Drawing needs the whole recording decoded in memory. Past these, the speech is outlined instead.
const MOST_BYTES = 30e6;
const MOST_SECONDS = 1800;
const BARS = 1000;
const RETRY_MS = 5000;

export class Player {
  isReady = false;
  #peaks = null;
  #sources = []; // { url, bytes? }. The first is in use
  #ask = null; // for the server's sources
  #loads = 0;

  constructor(box, audio, canvas, onTime, onChange) {
    Object.assign(this, { box, audio, canvas, onChange });
    const follow = () => {
      this.#draw();
      onTime(audio.currentTime, !audio.paused, audio.seeking);
    };
    const everyFrame = () => {
      follow();
      if (!audio.paused) requestAnimationFrame(everyFrame);
    };
    audio.onplay = everyFrame;
    audio.onseeking = follow;
    audio.onloadedmetadata = () => {
      [box.hidden, this.isReady] = [false, true];
      this.#measure(this.#sources[0]);
      onChange();
    };
    // A link that worked may have expired, or the server may have been away.
    audio.onerror = () => (this.isReady && audio.error.code === MediaError.MEDIA_ERR_NETWORK ? this.#askAgain() : this.#tryNext());
    // A video plays on in silence if only its sound cannot be decoded.
    audio.ontimeupdate = () => {
      const hasPlayed = audio.played.length && audio.played.end(0) - audio.played.start(0) > 1;
      if (hasPlayed && (audio.webkitAudioDecodedByteCount === 0 || audio.mozHasAudio === false)) this.#tryNext();
    };
    canvas.onclick = (event) => this.seek((event.offsetX / canvas.clientWidth) * this.duration);
    new ResizeObserver(() => this.#draw()).observe(canvas);
    matchMedia("(prefers-color-scheme: dark)").onchange = () => this.#draw();
  }

  get hasGivenUp() {
    return !this.#sources.length && !this.#ask;
  }

  load(file) {
    URL.revokeObjectURL(this.audio.src);
    [this.#peaks, this.duration, this.#ask, this.#loads] = [null, 0, null, this.#loads + 1];
    this.#use(file ? [{ url: URL.createObjectURL(file), bytes: file.size, file }] : [], 0, false);
  }

  // `ask` gives them. It is called only if no file is at hand that plays.
  addSources(ask) {
    this.#ask = ask;
    if (!this.#sources.length) this.#askAgain();
  }

  seek(seconds) {
    if (this.isReady) this.audio.currentTime = seconds;
  }

  playFrom(seconds) {
    this.seek(seconds);
    if (this.isReady) this.audio.play().catch(() => {});
  }

  toggle() {
    this.audio.paused ? this.playFrom(this.audio.currentTime) : this.audio.pause();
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

  #use(sources, at = this.audio.currentTime, isPlaying = !this.audio.paused) {
    [this.#sources, this.isReady, this.box.hidden] = [sources, false, true];
    sources.length ? (this.audio.src = sources[0].url) : this.audio.removeAttribute("src");
    this.audio.load();
    if (at) this.audio.currentTime = at;
    if (isPlaying && sources.length) this.audio.play().catch(() => {});
  }

  #tryNext() {
    const [failed, ...rest] = this.#sources;
    if (failed?.file && this.#ask) return this.#askAgain();
    if (!rest.length && !failed?.file) this.#ask = null;
    this.#use(rest);
    this.onChange();
  }

  async #askAgain() {
    const loads = this.#loads;
    const sources = await this.#ask?.().catch((error) => (error.status === 409 ? [] : null));
    if (loads !== this.#loads || !this.#ask) return;
    if (!sources) return setTimeout(() => loads === this.#loads && this.#askAgain(), RETRY_MS);
    if (!sources.length) this.#ask = null;
    this.#use(sources);
    this.onChange();
  }

  async #measure(source) {
    const stated = this.audio.duration; // infinite for a browser's own recordings
    if (Number.isFinite(stated)) this.duration = stated;
    if (!(source.bytes < (this.duration ? MOST_BYTES : MOST_BYTES / 3)) || this.duration > MOST_SECONDS) return;
    const decoded = async () => new OfflineAudioContext(1, 1, 8000).decodeAudioData(await (source.file ?? (await fetch(source.url))).arrayBuffer());
    const sound = await decoded().catch(() => null);
    if (!sound || source !== this.#sources[0]) return;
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
