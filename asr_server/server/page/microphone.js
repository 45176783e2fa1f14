// Records at the device's own rate, since Firefox will not resample a microphone.

const CAPTURE = new URL("capture.js", import.meta.url);

// Returns { rate, sendTo(onAudio), onEnded(use), stop() }. stop() gives a WAV file of all that was heard.
export async function openMicrophone() {
  if (!navigator.mediaDevices) {
    throw new Error("Browsers allow the microphone only on localhost or over HTTPS.");
  }
  const context = new AudioContext();
  const giveUp = (message) => context.close() && Promise.reject(Object.assign(new Error(message), { status: 0 }));
  await context.audioWorklet.addModule(CAPTURE).catch(() => giveUp("The server cannot be reached, so recording cannot start."));
  const stream = await navigator.mediaDevices.getUserMedia({ audio: true }).catch((error) => {
    context.close();
    throw new Error(`The microphone is not available: ${error.message}. Check the browser's permission.`);
  });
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
    onEnded(use) {
      stream.getAudioTracks()[0].addEventListener("ended", use);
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
  const now = new Date().toLocaleString("sv").replaceAll(":", "."); // Swedish writes dates in ISO's order
  return new File(parts, `Dictation ${now}.wav`, { type: "audio/wav" });
}
