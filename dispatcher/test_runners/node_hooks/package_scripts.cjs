// npm, pnpm and Yarn 1. A script such as `NODE_OPTIONS=--experimental-vm-modules jest` would lose the preload.
"use strict";

const { ChildProcess } = require("child_process");
const { option } = require("./settings.json");

// An assignment at the start of a command. No quote comes before it, so it is not inside a string.
const ASSIGNMENT = /(?<=^(?:[^'"`\\]*[;&|])?\s*(?:(?:cross-env|env|export|\w+=[^\s'"`\\]*)\s+)*)NODE_OPTIONS=/g;
// Under this flag, an older Node refuses to read the preload and stops.
const LIMITS_READING = /\s--(experimental-)?permission\b/;

module.exports = () => {
  const quoted = `'${option.replace(/'/g, "'\\''")} '`; // the shell joins it to the value that follows
  const { spawn } = ChildProcess.prototype;
  ChildProcess.prototype.spawn = function (options) {
    const [shell, flag, script] = options.args || [];
    if (/sh$/.test(shell) && flag === "-c" && script) {
      if (LIMITS_READING.test(script)) options.envPairs = options.envPairs.map((pair) => pair.replace(option, ""));
      else options.args[2] = script.replace(ASSIGNMENT, (start) => start + quoted);
    }
    return spawn.call(this, options);
  };
};
