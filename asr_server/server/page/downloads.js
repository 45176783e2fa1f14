// Downloads. A job's come from the server, once it has every correction.

import { saveFile } from "./dom.js";
import { call, jobPath } from "./server.js";

const FORMATS = { txt: "text", md: "md", docx: "docx", srt: "srt", vtt: "vtt", json: "verbose_json" };

export async function download(kind, { name, result }, draft) {
  const content = result ? new Blob([fromResult(kind, result)]) : await fromJob(kind, draft);
  saveFile(content, `${name.replace(/\.[^.]*$/, "")}.${kind}`);
}

async function fromJob(kind, draft) {
  await draft.save();
  if (!draft.isSaved) throw draft.error ?? new Error("Choose whose changes to keep, and then download.");
  return (await call(jobPath(draft.id, `/content?response_format=${FORMATS[kind]}`))).blob();
}

function fromResult(kind, { srt, vtt, ...json }) {
  const lines = json.segments.map(({ speaker, text }, index) =>
    speaker === json.segments[index - 1]?.speaker ? text : `\n${speaker}: ${text.trimStart()}`,
  );
  return { txt: `${lines.join("").trimStart()}\n`, srt, vtt, json: JSON.stringify(json) }[kind];
}
