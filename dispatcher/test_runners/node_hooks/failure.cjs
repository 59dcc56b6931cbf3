// What an error says, and whether it is the test's own fault.
"use strict";

const { relative } = require("path");
const { pathToFileURL } = require("url");

const FRAME = /^\s+at .*(?::\d+:\d+\)?|\((?:<anonymous>|native|index \d+)\)|<anonymous>)(?: \{)?$/m;
const COLOUR = /\x1b\[[\d;]*m/g;
const JEST_ADVICE = /^[^]*?Jest encountered an unexpected token[^]*?^Details:/m;
// Where a syntax error is, as Node, Babel and esbuild or as Oxc write it.
const PLACE = /^(?:SyntaxError: |\s*)((?:file:\/\/)?\/.*?:)|╭─\[ ?(.*?:)/m;
// These are syntax errors at the test's `import`, but a change to the code can mend them.
const MISSING_EXPORT = /does not provide an export named|Named export .* not found/;

/** `error` is whatever was thrown, or the text of its stack. `path` is the test's file. */
function describeFailure(error, path, isWholeFile) {
  const text = textOf(error).replace(COLOUR, "").replace(JEST_ADVICE, "");
  const frame = FRAME.exec(text);
  const message = text.slice(0, frame ? frame.index : undefined).trim();
  const isUndefinedName = /^ReferenceError\b/m.test(message) && Boolean(frame) && mentions(frame[0], path);
  const isInvalid = isUndefinedName || (isWholeFile && isOwnSyntaxError(error, message, path));
  return { isInvalid, message: message.replace(/\n\s*\n/g, "\n").slice(0, 2000) };
}

function textOf(error) {
  if (!error || typeof error.message !== "string") {
    return typeof error === "string" ? error : require("util").inspect(error);
  }
  const stack = typeof error.stack === "string" ? error.stack : "";
  return stack.includes(error.message) ? stack : `${error.name || "Error"}: ${error.message}\n${stack}`;
}

/** Whether a frame or a place is in this file. Mocha and Oxc give paths from the working directory. */
function mentions(text, path) {
  const spellings = [path, pathToFileURL(path).href, relative(process.cwd(), path)];
  const place = text.replace(/^\s*at (async )?/, "");
  return spellings.some((each) => place.startsWith(`${each}:`) || place.includes(`(${each}:`));
}

function isOwnSyntaxError(error, message, path) {
  if (MISSING_EXPORT.test(message)) return false;
  if (!/^SyntaxError\b|Transform failed|Parse failure|Failed to parse source/m.test(message)) return false;
  if (error.id) return error.id === path; // Vite names the module
  const place = PLACE.exec(message);
  return place ? mentions(place[1] || place[2], path) : failsToParse(path);
}

/** Node does not say which ES module has the syntax error, so ask it about this one. */
function failsToParse(path) {
  if (!/\.[cm]?js$/.test(path)) return false;
  return require("child_process").spawnSync(process.execPath, ["--check", path], { env: {} }).status === 1;
}

module.exports = { describeFailure };
