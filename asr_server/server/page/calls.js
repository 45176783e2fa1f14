// The curl and Python calls that print the text on the page. The key itself is never written out.

import { choices as chosen, fieldsOf } from "./choices.js";
import { $, setText, show } from "./dom.js";
import { base, credentials, jobPath } from "./server.js";

const shell = (text) => `'${text.replaceAll("'", "'\\''")}'`;
const python = JSON.stringify; // JSON's strings and lists are Python's too

// The calls that transcribe a file, and for a job those that fetch its text with the corrections.
export function showCalls(recording) {
  const { job, result, name = "recording.mp3" } = recording ?? {};
  write("", { name, choices: result ? recording.choices : chosen() });
  if (job) write("-job", { job });
  show($("job-calls"), job);
}

function write(suffix, { job, name, choices }) {
  const path = job ? jobPath(job.id, "/content?response_format=text") : "audio/transcriptions";
  const curl = [
    `curl ${shell(new URL(path, base).href)}`,
    ...(credentials.key ? ['-H "Authorization: Bearer $ASR_API_KEY"'] : []),
    ...(job ? [] : curlFields(name, choices)),
  ];
  const lines = [
    ...(credentials.key ? ["import os"] : []),
    "from openai import OpenAI",
    "",
    `client = OpenAI(base_url=${python(base.href)}, api_key=${credentials.key ? 'os.environ["ASR_API_KEY"]' : '"none"'})`,
    ...(job ? [`text = client.get(${python(path)}, cast_to=str)`] : pythonCall(name, choices)),
    'print(text, end="")',
  ];
  setText($(`curl${suffix}`), curl.join(" \\\n  "));
  setText($(`python${suffix}`), lines.join("\n"));
}

// --form-string and the inner quotes keep curl from reading @ ; or , as syntax.
function curlFields(name, choices) {
  const fields = [...fieldsOf(choices), ["response_format", "text"]];
  const file = `-F ${shell(`file=@"${name.replace(/["\\]/g, "\\$&")}"`)}`;
  return [file, ...fields.map((field) => `--form-string ${shell(field.join("="))}`)];
}

function pythonCall(name, { model, language, keywords, speakers }) {
  const extra = { ...(keywords.length && { keywords }), ...speakers };
  return [
    "text = client.audio.transcriptions.create(",
    `    file=open(${python(name)}, "rb"),`,
    `    model=${python(model)},`,
    ...(language ? [`    language=${python(language)},`] : []),
    ...(Object.keys(extra).length ? [`    extra_body=${python(extra)},`] : []),
    '    response_format="text",',
    ")",
  ];
}

async function copy(button) {
  const source = $(button.dataset.copy);
  button.dataset.label ??= button.textContent;
  try {
    await navigator.clipboard.writeText(source.textContent);
    button.textContent = "Copied";
  } catch {
    getSelection().selectAllChildren(source); // plain HTTP has no clipboard
    button.textContent = "Selected: now copy it";
  }
  setTimeout(() => (button.textContent = button.dataset.label), 2000);
}

$("calls").addEventListener("click", ({ target }) => target.dataset.copy && copy(target));
