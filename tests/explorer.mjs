// Drives the explorer page in Chromium. aioum-index's `explorer` test makes the history, and runs this.
//
// EXPLORER_SHOTS=FOLDER saves a picture of every view there, and EXPLORER_PICTURE=FILE the README's.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";

import axe from "axe-core";
import { chromium } from "playwright-core";

const { url, markup, session, main, hostile, dead } = JSON.parse(process.argv[2]);
const SCREENS = { desktop: { width: 1200, height: 800 }, phone: { width: 360, height: 740 } };

const executablePath = execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim();
const browser = await chromium.launch({ executablePath });
const context = await browser.newContext({ timezoneId: "UTC", permissions: ["clipboard-read", "clipboard-write"] });
context.setDefaultTimeout(120_000);
const page = await context.newPage();
const [complaints, requests] = [[], []];
page.on("pageerror", (error) => complaints.push(error.message));
page.on("console", (message) => message.type() === "error" && complaints.push(message.text()));
page.on("request", (request) => requests.push(request.url()));

/** @param {string} path */
async function open(path) {
  await page.goto("about:blank");
  await page.goto(`${url}/#/${path}`);
  await page.locator("main[aria-busy=false]").waitFor();
}

/** @type {(selector: string) => Promise<string[]>} */
const texts = (selector) => page.locator(selector).allTextContents();
/** @type {(name: string | RegExp) => Promise<void>} */
const heading = (name) => page.getByRole("heading", { name, exact: true }).waitFor();

async function searching() {
  await open("");
  await heading("6 listings");
  await page.getByLabel("Include offline nodes").check();
  await heading("7 listings");
  await page.getByRole("searchbox").fill("translating");
  await heading("1 listing");
  assert.deepEqual(await texts(".listing h3, .price *"), ["translate", "0.02 USDC", "a call, or 0.00001 ETH"]);

  await page.reload();
  await heading("1 listing");
  await page.getByRole("link", { name: "mcp:text" }).click();
  await heading("3 listings");
  await page.getByLabel("Asset").selectOption("USDT");
  await page.getByText("No listing matches.").waitFor();
}

async function textStaysText() {
  await open(`operators/${hostile}`);
  assert.deepEqual(await texts(".listing h3, .category"), [markup, "<b>odd</b>"]);
  assert.equal(await page.locator("main :is(img, script, b)").count(), 0);

  // Each snippet runs against a stand-in that prints what it was given.
  await page.getByText("Call it").click();
  const copied = async (language) => {
    await page.getByRole("button", { name: `Copy ${language}` }).click();
    await page.getByRole("button", { name: "Copied" }).first().waitFor();
    const text = await page.evaluate(() => navigator.clipboard.readText());
    await page.getByRole("button", { name: `Copy ${language}` }).waitFor();
    return text;
  };
  const shell = `aioum() { shift 7; printf '%s\\n' "$@"; }; ${await copied("Shell")}`;
  assert.equal(execFileSync("sh", ["-c", shell], { encoding: "utf8" }), `${markup}\n{"text":"..."}\n`);
  const python = `import sys, unittest.mock\nsys.modules["aioum"] = unittest.mock.MagicMock()
${await copied("Python")}\nprint(*agent.call.call_args.args[1:])`;
  assert.equal(execFileSync("python3", ["-c", python], { encoding: "utf8" }).split("\n")[1], `${markup} {'text': '...'}`);

  await open("disputes");
  await page.locator("tbody a").first().click();
  await page.getByText("javascript:window.hacked=1").waitFor();
  assert.equal(await page.locator("a:not([href^='#/'])").count(), 0);
}

async function history() {
  await open(`operators/${main}`);
  assert.deepEqual(await texts("figcaption"), ["Stake, ZAI", "Mean rating each day", "Earnings each day, USDC"]);
  const total = (amounts) => Math.round(100 * amounts.reduce((sum, text) => sum + parseFloat(text), 0));
  const [stake, , earned] = await texts(".figures dd:not(.remark)");
  assert.equal(total(await texts(".bars td:last-child")), total([earned]));
  assert.equal((await texts(".steps td:last-child")).at(-1), stake);
  assert.ok((await texts(".dots td:last-child")).includes("55 from 1 rating"));

  const rows = page.locator(".flush tbody tr");
  assert.equal(await rows.count(), 10);
  await page.getByRole("button", { name: "Show more" }).click();
  await rows.nth(19).waitFor();
  await rows.nth(1).getByRole("link").first().click();
  await heading("Money flow");
  assert.ok(page.url().endsWith(session));
  assert.deepEqual(await texts(".flow dd:not(.remark)"), ["2.55 USDC", "0.3 USDC", "0.15 USDC", "7 USDC"]);
  assert.deepEqual(await texts("td:first-child"), ["Rated", "Settled", "Claimed", "Opened"]);

  await open(`operators/${dead}`);
  assert.match((await texts(".notice"))[0], /HTTP 503/);
}

/** Every view fits and passes axe-core's checks, light on a desktop and dark on a phone. */
async function looks() {
  const views = { market: "", operators: "operators", operator: `operators/${main}`, hostile: `operators/${hostile}` };
  Object.assign(views, { sessions: "sessions", session: `sessions/${session}`, disputes: "disputes" });
  for (const [view, path] of Object.entries(views)) {
    await open(path);
    await page.evaluate(axe.source);
    if (view === "hostile") await page.getByText("Call it").click();
    for (const [screen, colorScheme] of [["desktop", "light"], ["phone", "dark"]]) {
      await page.setViewportSize(SCREENS[screen]);
      await page.emulateMedia({ colorScheme });
      const { EXPLORER_SHOTS: folder } = process.env;
      if (folder) await page.screenshot({ path: `${folder}/${view}-${screen}.png`, fullPage: true });
      const width = await page.evaluate(() => document.documentElement.scrollWidth);
      assert.equal(width, SCREENS[screen].width, `${view} is too wide for a ${screen}`);
      const { violations } = await page.evaluate(() => axe.run({ preload: false }));
      assert.deepEqual(violations.map(({ id, nodes }) => `${view} on a ${screen}: ${id} at ${nodes[0].target}`), []);
      assert.equal(await page.evaluate(() => window.hacked), undefined);
    }
  }
}

async function refusals() {
  await open("sessions/7");
  assert.deepEqual(await texts("[role=alert]"), ["This cannot be shown: the index has no session 7."]);
  const markupRefused = () => (document.body.innerHTML = "<b></b>");
  await assert.rejects(page.evaluate(markupRefused), /TrustedHTML/);
}

try {
  for (const check of [looks, searching, textStaysText, history]) await check();
  assert.deepEqual(complaints, []);
  assert.deepEqual(requests.filter((request) => !request.startsWith(`${url}/`)), []);
  await refusals();
  if (process.env.EXPLORER_PICTURE) {
    await page.setViewportSize({ width: 1160, height: 892 });
    await page.emulateMedia({ colorScheme: "light" });
    await open(`operators/${main}`);
    await page.screenshot({ path: process.env.EXPLORER_PICTURE });
  }
} finally {
  await browser.close();
}
