// The calls to the server. Every failure becomes an Error that says what a person can do.

export const base = new URL("v1/", document.baseURI);
export const credentials = { key: "" }; // kept in memory only

const PATIENCE_MS = 20_000; // for a change. Reading a long transcript takes longer
const AWAY = "The server cannot be reached. Check that it is running. Your files and text are kept here.";
const ADVICE = {
  invalid_api_key: "The server did not accept that key. Check it, and enter it again.",
  engine_unavailable: "The server is starting or stopping. Try again in a moment.",
  rate_limit_exceeded: "The server has too much to do. Try again in a moment.",
  disk_full: "The server's disk is full. Delete some recordings here, or tell whoever runs it.",
  job_not_found: "This recording is no longer on the server. It has expired or was deleted.",
  model_not_found: "The server no longer has that model. Choose another.",
  upload_stalled: "The upload stalled. Check your connection, and try again.",
  413: "The file is too large or too long for this server. Split it, or compress it.",
  502: AWAY,
  504: AWAY,
};

export function failure(status, body = "") {
  let error = {};
  try {
    error = JSON.parse(body).error ?? {};
  } catch {} // a proxy's page, not our JSON
  const advice = ADVICE[error.code] ?? (status === 413 && error.param && error.param !== "file" ? null : ADVICE[status]);
  const message = advice ?? error.message ?? (status ? `The server answered ${status}. Try again.` : AWAY);
  return Object.assign(new Error(message), { status, code: error.code, param: error.param });
}

const authorization = () => (credentials.key ? { Authorization: `Bearer ${credentials.key}` } : {});

export async function call(path, options = {}) {
  const headers = { ...authorization(), ...(options.body && { "Content-Type": "application/json" }) };
  const signal = AbortSignal.timeout(options.method ? PATIENCE_MS : 6 * PATIENCE_MS);
  const response = await fetch(new URL(path, base), { signal, ...options, headers }).catch(() => {
    throw failure(0);
  });
  if (!response.ok) throw failure(response.status, await response.text());
  return response;
}

export const getJson = async (path, options) => (await call(path, options)).json();
export const jobPath = (id, rest = "") => `audio/jobs/${encodeURIComponent(id)}${rest}`;

// `fields` is a list of pairs. XMLHttpRequest, because fetch tells nothing of an upload.
export function upload(path, file, fields, { signal, onUpload, headers }) {
  const form = new FormData();
  for (const field of fields) form.append(...field);
  form.set("file", file);
  return new Promise((resolve, reject) => {
    const request = new XMLHttpRequest();
    request.upload.onprogress = (event) => onUpload(event.loaded / event.total);
    request.onloadend = () => {
      if (request.status < 200 || request.status > 299) reject(failure(request.status, request.responseText));
      else resolve(request.responseText);
    };
    signal.onabort = () => request.abort();
    request.open("POST", new URL(path, base));
    for (const header of Object.entries({ ...authorization(), ...headers })) request.setRequestHeader(...header);
    request.send(form);
  });
}
