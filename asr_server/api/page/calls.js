// The curl and Python calls that match the page's choices. The key itself is never written out.

const shell = (text) => `'${text.replaceAll("'", "'\\''")}'`;
const python = JSON.stringify; // JSON's strings and lists are Python's too

export function curlCall(base, name, choices, keyed) {
  // --form-string and the inner quotes keep curl from reading @ ; or , as syntax.
  const fields = [
    `model=${choices.model}`,
    ...(choices.language ? [`language=${choices.language}`] : []),
    ...choices.keywords.map((keyword) => `keywords[]=${keyword}`),
    ...Object.entries(choices.speakers).map((field) => field.join("=")),
    "response_format=verbose_json",
  ];
  return [
    `curl ${shell(new URL("audio/transcriptions", base).href)}`,
    ...(keyed ? ['-H "Authorization: Bearer $ASR_API_KEY"'] : []),
    `-F ${shell(`file=@"${name.replace(/["\\]/g, "\\$&")}"`)}`,
    ...fields.map((field) => `--form-string ${shell(field)}`),
  ].join(" \\\n  ");
}

export function pythonCall(base, name, choices, keyed) {
  const extra = { ...(choices.keywords.length && { keywords: choices.keywords }), ...choices.speakers };
  const key = keyed ? 'os.environ["ASR_API_KEY"]' : '"none"';
  return [
    ...(keyed ? ["import os"] : []),
    "from openai import OpenAI",
    "",
    `client = OpenAI(base_url=${python(base.href)}, api_key=${key})`,
    "result = client.audio.transcriptions.create(",
    `    file=open(${python(name)}, "rb"),`,
    `    model=${python(choices.model)},`,
    ...(choices.language ? [`    language=${python(choices.language)},`] : []),
    ...(Object.keys(extra).length ? [`    extra_body=${python(extra)},`] : []),
    '    response_format="verbose_json",',
    ")",
    "print(result.text)",
  ].join("\n");
}
