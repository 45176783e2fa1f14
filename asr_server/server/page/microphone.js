// Records at the device's own rate, since Firefox will not resample a microphone.

// Returns { rate, sendTo(onAudio), stop() }, where stop() gives a WAV file of all that was heard.
export async function openMicrophone() {
  if (!navigator.mediaDevices) {
    throw new Error("Browsers allow the microphone only on localhost or over HTTPS.");
  }
  const stream = await navigator.mediaDevices.getUserMedia({ audio: true }).catch((error) => {
    throw new Error(`The microphone is not available: ${error.message}. Check the browser's permission.`);
  });
  const context = new AudioContext();
  await context.audioWorklet.addModule(new URL("capture.js", import.meta.url));
  const mono = { channelCount: 1, channelCountMode: "explicit", numberOfOutputs: 0 };
  const capture = new AudioWorkletNode(context, "capture", mono);
  const chunks = [];
  return {
    rate: context.sampleRate,
    sendTo(onAudio) {
      capture.port.onmessage = ({ data }) => {
        chunks.push(data);
        onAudio(data);
      };
      context.createMediaStreamSource(stream).connect(capture);
    },
    stop() {
      stream.getTracks().forEach((track) => track.stop());
      capture.port.onmessage = null;
      context.close();
      return wavFile(chunks, context.sampleRate);
    },
  };
}

function wavFile(chunks, rate) {
  const size = chunks.reduce((sum, chunk) => sum + chunk.byteLength, 0);
  const words = (...values) => new Uint32Array(values);
  const halves = (...values) => new Uint16Array(values);
  const format = ["fmt ", words(16), halves(1, 1), words(rate, 2 * rate), halves(2, 16)];
  const parts = ["RIFF", words(36 + size), "WAVE", ...format, "data", words(size), ...chunks];
  return new File(parts, "recording.wav", { type: "audio/wav" });
}
