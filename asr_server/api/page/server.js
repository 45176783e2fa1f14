// The calls to the server. Every failure becomes an Error with the server's own words.

export const base = new URL("v1/", document.baseURI);
export const credentials = { key: "" }; // kept in memory only

const UNREACHABLE = "The server cannot be reached. Check that it is running.";

function failure(status, body) {
  let message = status ? `The server answered ${status}.` : UNREACHABLE;
  try {
    message = JSON.parse(body).error.message;
  } catch {} // a proxy's page, not our JSON
  return Object.assign(new Error(message), { status });
}

function authorization() {
  return credentials.key ? { Authorization: `Bearer ${credentials.key}` } : {};
}

export async function listModels() {
  const response = await fetch(new URL("models", base), { headers: authorization() }).catch(() => {
    throw failure(0);
  });
  if (!response.ok) throw failure(response.status, await response.text());
  return (await response.json()).data;
}

// Resolves with the `done` event. XMLHttpRequest, because fetch tells nothing of an upload.
export function transcribe(file, choices, { signal, onUpload, onSegment }) {
  const form = new FormData();
  form.set("file", file);
  form.set("model", choices.model);
  form.set("language", choices.language);
  for (const keyword of choices.keywords) form.append("keywords[]", keyword);
  for (const field of Object.entries(choices.speakers)) form.set(...field);
  form.set("response_format", "verbose_json");
  form.set("include[]", "subtitles");
  form.set("stream", "true");

  return new Promise((resolve, reject) => {
    const request = new XMLHttpRequest();
    let consumed = 0;

    function readEvents() {
      const end = request.responseText.lastIndexOf("\n") + 1;
      if (request.status !== 200 || end <= consumed) return;
      const lines = request.responseText.slice(consumed, end).split("\n");
      consumed = end;
      for (const line of lines.filter((line) => line.startsWith("data:"))) {
        const event = JSON.parse(line.slice(5));
        if (event.error) reject(new Error(event.error.message));
        else if (event.segment) onSegment(event.segment);
        else if (event.type === "transcript.text.done") resolve(event);
      }
    }

    request.upload.onprogress = (event) => onUpload(event.loaded / event.total);
    request.onprogress = readEvents;
    request.onloadend = () => {
      readEvents();
      if (request.status !== 200 && !consumed) reject(failure(request.status, request.responseText));
      else reject(new Error("The connection was lost. The text is incomplete."));
    };
    signal.onabort = () => request.abort();
    request.open("POST", new URL("audio/transcriptions", base));
    for (const header of Object.entries(authorization())) request.setRequestHeader(...header);
    request.send(form);
  });
}

// Returns { send(Int16Array), close() }.
export function openLive({ speakers, ...choices }, rate, { onDelta, onError }) {
  const url = new URL("realtime?intent=transcription", base);
  url.protocol = url.protocol.replace("http", "ws");
  const keyed = credentials.key ? [`openai-insecure-api-key.${credentials.key}`] : [];
  const socket = new WebSocket(url, ["realtime", ...keyed]);
  const input = { transcription: choices, format: { type: "audio/pcm", rate } };
  const early = [{ type: "session.update", session: { audio: { input } } }];
  const post = (event) => socket.send(JSON.stringify(event));

  socket.onopen = () => early.splice(0).forEach(post);
  socket.onmessage = ({ data }) => {
    const event = JSON.parse(data);
    if (event.error) onError(event.error.message);
    else if (event.delta) onDelta(event.item_id, event.delta);
  };
  socket.onclose = () => onError("Live text has stopped. The recording goes on.");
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
