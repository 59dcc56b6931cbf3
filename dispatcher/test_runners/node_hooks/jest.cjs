// Jest. The reporter is added to the scheduler, since one on the command line replaces the project's own.
"use strict";

const { createRequire } = require("module");
const { Report, guarded, hideFromChildren, narrowed } = require("./report.cjs");

module.exports = (entry) => {
  hideFromChildren();
  const cli = createRequire(entry).resolve("jest-cli");
  const core = createRequire(cli)("@jest/core");
  // The class of the scheduler is not exported, so make one. That takes no I/O, and ends before Jest has its config.
  core.createTestScheduler({ reporters: [] }, {}).then(guarded(addReporterToClassOf), () => {});
};

function addReporterToClassOf(scheduler) {
  const prototype = Object.getPrototypeOf(scheduler);
  const { scheduleTests } = prototype;
  prototype.scheduleTests = function (all, ...rest) {
    const prepare = guarded(() => {
      const files = this._globalConfig.collectCoverage ? all : narrowed(all, (file) => file.path);
      this.addReporter(reporter(files.length));
      return files;
    });
    return scheduleTests.call(this, prepare() || all, ...rest);
  };
}

function reporter(fileCount) {
  const report = new Report();
  let filesLeft = fileCount;
  if (!filesLeft) report.end();
  return {
    onTestFileResult: guarded(({ path }, result) => {
      addFile(report, path, result);
      if (--filesLeft === 0) report.end();
    }),
    getLastError() {},
  };
}

function addFile(report, path, { testResults, testExecError }) {
  if (testExecError && !testResults.length) report.fail(report.wholeFile(path), testExecError);
  for (const result of testResults) {
    const test = report.test(path, [...result.ancestorTitles, result.title]);
    if (result.status === "failed") report.fail(test, result.failureMessages[0]);
    else if (result.status !== "passed" || result.failing) report.add(test, "skipped");
    else if (testExecError) report.fail(test, testExecError); // Jest does not say whose `afterAll` failed
    else report.add(test, "passed");
  }
}
