// What the hooks share: the lines that report_files.py reads, and the names of tests.
"use strict";

const { openSync, writeSync } = require("fs"); // taken now, since a test may replace them
const { relative } = require("path");
const { describeFailure } = require("./failure.cjs");
const settings = require("./settings.json");

const { stringify } = JSON;
const reportPath = `${__dirname}/${process.pid}-${process.hrtime.bigint()}.jsonl`;
let descriptor;
let hasHookFailed = false;

/** One run of a runner. It is incomplete until `end` is called. */
class Report {
  constructor() {
    this.counts = new Map();
    this.hasFailure = false;
    write("start");
  }

  /** Return a test to give outcomes for. A file's second test with the same titles ends in `[2]`. */
  test(path, titles) {
    const name = `${fromRoot(path)}::${titles.join(" > ")}`;
    const count = (this.counts.get(name) || 0) + 1;
    this.counts.set(name, count);
    return { path, name: count > 1 ? `${name}[${count}]` : name };
  }

  wholeFile(path) {
    return { path, name: fromRoot(path) };
  }

  /** A test may be given several outcomes, of which the worst counts. */
  add({ path, name }, status, message = "") {
    const file = fromRoot(path);
    if (file.startsWith("../")) return; // it has no name that another checkout would share
    write({ name: wellFormed(name), status, file, message: wellFormed(message) });
  }

  fail(test, error) {
    const { isInvalid, message } = describeFailure(error, test.path, test.name === fromRoot(test.path));
    this.hasFailure = true;
    this.add(test, isInvalid ? "invalid" : "failed", message);
  }

  end() {
    if (!hasHookFailed) write("end");
  }
}

function write(entry) {
  descriptor = descriptor || openSync(reportPath, "a");
  writeSync(descriptor, stringify(entry) + "\n");
}

function fromRoot(path) {
  return relative(settings.root, path);
}

function wellFormed(text) {
  return text.replace(/\p{Surrogate}/gu, "\ufffd");
}

/** Wrap a function that a runner calls. If it throws, the report stays incomplete and the runner goes on. */
function guarded(action) {
  return (...values) => {
    try {
      return action(...values);
    } catch {
      hasHookFailed = true;
    }
  };
}

/** Take the hook out of the environment, so that what a test starts is not reported. */
function hideFromChildren() {
  const options = (process.env.NODE_OPTIONS || "").split(settings.option).join("").trim();
  if (options) process.env.NODE_OPTIONS = options;
  else delete process.env.NODE_OPTIONS;
}

/** Whether to run this file. All are run under coverage, whose thresholds could stop the gate otherwise. */
function isWanted(path) {
  const hasCoverage = process.env.NODE_V8_COVERAGE || process.env.NYC_CONFIG;
  return Boolean(hasCoverage) || !settings.only.length || settings.only.includes(fromRoot(path));
}

/** Return the wanted files, or all if none is: to a runner, having no file is an error. */
function narrowed(files, pathOf) {
  const wanted = files.filter((file) => isWanted(pathOf(file)));
  return wanted.length ? wanted : files;
}

module.exports = { Report, guarded, hideFromChildren, isWanted, narrowed };
