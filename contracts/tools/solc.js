#!/usr/bin/env node
// Lets forge drive the compiler from the `solc` npm package as it would a native solc.
"use strict";

const fs = require("node:fs");
const solc = require("solc");

const args = process.argv.slice(2);

if (args.includes("--version")) {
  console.log("solc, the solidity compiler commandline interface");
  console.log(`Version: ${solc.version().replace(".Emscripten.clang", "")}`);
} else if (args.includes("--standard-json")) {
  // forge sends the text of every source, so there is no import left to resolve.
  process.stdout.write(solc.compile(fs.readFileSync(0, "utf8")));
} else {
  console.error("usage: solc.js --version | --standard-json");
  process.exitCode = 2;
}
