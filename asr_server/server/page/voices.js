// The voices that the server remembers for this key.

import { showError } from "./alerts.js";
import { $, element, show } from "./dom.js";
import { call, getJson } from "./server.js";

export class Voices {
  names = [];

  async load() {
    const { data } = await getJson("audio/speakers");
    this.names = data.map(({ name }) => name);
    const row = ({ id, name }) => {
      const onclick = () => call(`audio/speakers/${id}`, { method: "DELETE" }).then(() => this.load(), showError);
      return element("li", {}, element("span", { dir: "auto" }, name), element("button", { onclick, ariaLabel: `Forget ${name}` }, "Forget"));
    };
    $("voice-list").replaceChildren(...data.map(row));
    show($("voices"), data.length, $("choose"));
  }

  async remember(name, job) {
    await call("audio/speakers", { method: "POST", body: JSON.stringify({ name, job }) });
    await this.load();
  }
}
