// The model, language, speakers and keywords for new recordings.

import { $ } from "./dom.js";
import { getJson } from "./server.js";

export const languageNames = new Intl.DisplayNames(["en"], { type: "language", languageDisplay: "standard" });
const DEFAULT = "whisper-1"; // a job that asks for this follows the default, if that changes while it waits
let models = [];

export function choices() {
  const keywords = $("keywords").value.split(/[,，、]/).map((word) => word.trim()).filter(Boolean);
  const count = $("speakers").value;
  const speakers = { ...(count && { diarize: "true" }), ...(Number(count) && { speakers: count }) };
  return { model: $("model").value, language: $("language").value, keywords, speakers };
}

// As the API's fields.
export function fieldsOf({ model, language, keywords, speakers }) {
  const fields = [["model", model], ["language", language], ...keywords.map((word) => ["keywords[]", word])];
  return [...fields, ...Object.entries(speakers)].filter(([, value]) => value);
}

export async function loadModels() {
  const listed = (await getJson("models")).data;
  if (JSON.stringify(listed) === JSON.stringify(models)) return;
  models = listed;
  fill($("model"), models.map((model, place) => new Option(model.id, place ? model.id : DEFAULT)));
  showLanguages();
}

function showLanguages() {
  const known = models[$("model").selectedIndex]?.languages ?? [];
  const codes = known.flatMap((code) => (code === "zh" ? ["zh-Hans", "zh-Hant"] : code));
  const options = codes.map((code) => new Option(languageNames.of(code), code));
  fill($("language"), [new Option("Detect", ""), ...options.sort((a, b) => a.text.localeCompare(b.text))]);
}

function fill(select, options) {
  const chosen = select.value;
  select.replaceChildren(...options);
  if (options.some((option) => option.value === chosen)) select.value = chosen;
}

$("model").addEventListener("change", showLanguages);
