// The curl and Python calls that print the text on the page. The key itself is never written out.

import { fieldsOf } from "./choices.js";
import { $, setText } from "./dom.js";
import { base, credentials, jobPath } from "./server.js";

const shell = (text) => `'${text.replaceAll("'", "'\\''")}'`;
const python = JSON.stringify; // JSON's strings and lists are Python's too

// A job's text is fetched, since it has the corrections. Otherwise the file is transcribed.
export function showCalls({ job, name, choices }) {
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
  setText($("curl"), curl.join(" \\\n  "));
  setText($("python"), lines.join("\n"));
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
