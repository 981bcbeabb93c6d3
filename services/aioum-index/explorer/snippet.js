// Code that calls a listing. Each of a stranger's words is quoted for the language that it lands in.

import { chain } from "./api.js";
import { h } from "./dom.js";

const PLACEHOLDERS = new Map([["integer", 1], ["number", 1], ["boolean", true], ["array", []], ["object", {}]]);

/** JSON in plain ASCII, so that nothing in it is invisible or acts on a terminal. */
const json = (/** @type {unknown} */ value) =>
  JSON.stringify(value).replace(/[^ -~]/g, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`);

/** @type {(text: string) => string} */
const pythonText = (text) =>
  `"${text.replace(/[^ !#-[\]-~]/gu, (letter) => {
    const code = letter.codePointAt(0).toString(16).padStart(8, "0");
    return `"\\`.includes(letter) ? `\\${letter}` : `\\U${code}`;
  })}"`;

/** @type {(value: unknown) => string} */
const pythonValue = (value) => (value === true ? "True" : json(value));

/** A backslash stands outside the quotes, since fish reads one inside them. @type {(text: string) => string} */
const shellWord = (text) => (/^[\w./:-]+$/.test(text) ? text : `'${text.replace(/['\\]/g, "'\\$&'")}'`);

/** A placeholder for each required argument. @type {(schema: any) => [string, unknown][]} */
function example(schema) {
  const names = Array.isArray(schema?.required) ? schema.required.filter((name) => typeof name === "string") : [];
  return names.map((name) => [name, PLACEHOLDERS.get(schema.properties?.[name]?.type) ?? "..."]);
}

/** @returns {Record<string, string>} The code in each language. Its budget is the price of one call. */
function code({ serviceId, operator, tool, inputSchema, apis, prices: [price] }) {
  // Not the endpoint: by this name the payer takes it from the chain, and guards against it.
  const [target, values] = [`listing:${serviceId}:${operator}`, example(inputSchema)];
  const network = chain.network.startsWith("chain ") ? "deployments.json" : chain.network;
  const dict = values.map(([name, value]) => `${pythonText(name)}: ${pythonValue(value)}`).join(", ");
  const call = tool
    ? `agent.call(${pythonText(target)}, ${pythonText(tool)}, {${dict}})`
    : `agent.request("GET", ${pythonText(`${target}${apis[0]?.path ?? "/"}...`)})`;
  const Python = `import aioum\n\nwith aioum.Agent(network="${network}", budget="${price}") as agent:\n    answer = ${call}\n    print(answer.text)`;
  if (!tool) return { Python };
  const words = ["--network", network, "--budget", price, "--", target, tool, json(Object.fromEntries(values))];
  return { Python, Shell: `aioum call ${words.map(shellWord).join(" ")}` };
}

/** @type {(listing: any) => HTMLElement[]} */
export function snippets(listing) {
  if (listing.prices.length === 0) return [];
  return Object.entries(code(listing)).map(([language, text]) => {
    const block = h("pre", { tabindex: 0 }, h("code", {}, text));
    async function onclick() {
      // A page that is served without TLS has no clipboard.
      const copied = await navigator.clipboard?.writeText(text).then(() => true, () => false);
      if (!copied) getSelection().selectAllChildren(block);
      button.textContent = copied ? "Copied" : "Selected";
      setTimeout(() => (button.textContent = `Copy ${language}`), 2000);
    }
    const button = h("button", { onclick, "aria-live": "polite" }, `Copy ${language}`);
    return h("div", { class: "snippet" }, button, block);
  });
}
