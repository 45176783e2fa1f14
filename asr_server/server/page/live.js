// Live text over the server's WebSocket.

import { base, credentials } from "./server.js";

// Returns { send(Int16Array), close() }.
export function openLive({ model, language, keywords }, rate, { onDelta, onError }) {
  const url = new URL("realtime?intent=transcription", base);
  url.protocol = url.protocol.replace("http", "ws");
  // A protocol's name cannot hold characters such as / and =.
  const hex = [...new TextEncoder().encode(credentials.key)].map((byte) => byte.toString(16).padStart(2, "0"));
  const socket = new WebSocket(url, ["realtime", ...(hex.length ? [`asr-server-hex-key.${hex.join("")}`] : [])]);
  const input = { transcription: { model, language, keywords }, format: { type: "audio/pcm", rate }, turn_detection: { type: "semantic_vad" } };
  const early = [{ type: "session.update", session: { audio: { input } } }];
  const post = (event) => socket.send(JSON.stringify(event));
  const stopped = () => onError(new Error("Live text has stopped. The recording goes on."));

  socket.onopen = () => early.splice(0).forEach(post);
  socket.onmessage = ({ data }) => {
    const event = JSON.parse(data);
    if (event.error) onError(new Error("Some live text is missing. The recording has all of it."));
    else if (event.delta) onDelta(event.item_id, event.delta);
  };
  socket.onclose = stopped;
  return {
    send(pcm) {
      const audio = btoa(String.fromCharCode(...new Uint8Array(pcm.buffer)));
      const event = { type: "input_audio_buffer.append", audio };
      if (socket.readyState === WebSocket.CONNECTING) early.push(event);
      else if (socket.readyState === WebSocket.OPEN) post(event);
    },
    close() {
      socket.onclose = socket.onmessage = null;
      socket.close();
    },
  };
}
