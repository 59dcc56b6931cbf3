// Vitest. A reporter on the command line replaces the project's own, so this one is added later: when Vitest
// hands its files to `BaseSequencer`, which every version exports and which is given the running Vitest.
"use strict";

const Module = require("module");
const { pathToFileURL } = require("url");
const { Report, guarded, hideFromChildren, narrowed } = require("./report.cjs");

module.exports = (entry) => {
  hideFromChildren();
  const { runMain } = Module;
  Module.runMain = (...values) => {
    import(pathToFileURL(entry.replace(/(vitest\.mjs|dist\/cli\.js)$/, "dist/node.js")).href)
      .then(({ BaseSequencer }) => addReporterOnSort(BaseSequencer.prototype))
      .catch(() => {})
      .then(() => runMain(...values));
  };
};

function addReporterOnSort(prototype) {
  const { sort } = prototype;
  const reporting = new WeakSet(); // it sorts once for each pool
  const prepare = guarded((vitest, all) => {
    if (!reporting.has(vitest)) vitest.reporters.push(reporter(vitest));
    reporting.add(vitest);
    return vitest.config.coverage.enabled ? all : narrowed(all, (file) => file.moduleId || file[1]);
  });
  prototype.sort = function (all) {
    return sort.call(this, prepare(this.ctx, all) || all);
  };
}

function reporter(vitest) {
  const report = new Report();
  let hasFinished = false;
  const finish = guarded(() => {
    if (hasFinished) return;
    hasFinished = true;
    const files = vitest.state.getFiles();
    const haveEnded = files.map((file) => addFile(report, file)).every(Boolean);
    const hasBailed = vitest.config.bail && report.hasFailure;
    if (haveEnded && !hasBailed && !vitest.state.getUnhandledErrors().length) report.end();
  });
  return { onFinished: finish, onTestRunEnd: finish }; // the first until version 3, the second from then on
}

/** Return whether each of its tests has ended. */
function addFile(report, file) {
  const path = file.filepath;
  let haveEnded = true;
  report.counts.clear(); // a file that runs in two projects has the same tests in both

  function visit(task, titles, hookError) {
    const { state = task.mode, errors = [] } = task.result || {};
    const error = state === "fail" ? errors[0] : undefined;
    if (task.tasks) {
      if (error && !task.tasks.length) report.fail(report.wholeFile(path), error);
      for (const child of task.tasks) visit(child, [...titles, child.name], hookError || error);
      return;
    }
    const test = report.test(path, titles);
    if (state === "fail") report.fail(test, error);
    else if (hookError) report.fail(test, hookError);
    else report.add(test, state === "pass" && !task.fails ? "passed" : "skipped");
    haveEnded = haveEnded && (Boolean(hookError) || ["pass", "fail", "skip", "todo"].includes(state));
  }

  visit(file, []);
  return haveEnded;
}
