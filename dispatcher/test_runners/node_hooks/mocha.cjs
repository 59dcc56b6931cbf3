// Mocha. It takes one reporter only, so this listens to its runner. With --parallel, each worker reports.
"use strict";

const { resolve } = require("path");
const { Report, guarded, hideFromChildren, isWanted } = require("./report.cjs");

module.exports = (entry) => {
  const mocha = require(entry.replace(/(.*\/node_modules\/mocha)\/.*/, "$1"));
  const { prototype } = mocha.default || mocha;
  const { loadFilesAsync, run } = prototype;
  const reports = new WeakMap();

  prototype.loadFilesAsync = function (...values) {
    const onFailure = guarded(() => {
      hideFromChildren(); // not sooner: Mocha starts itself again in order to pass options to Node
      const report = new Report();
      reports.set(this, report);
      let path;
      this.suite.on("pre-require", (_, file) => (path = resolve(file)));
      return (error) => report.fail(report.wholeFile(path), error);
    })();
    const loading = loadFilesAsync.apply(this, values);
    loading.catch(guarded(onFailure));
    return loading;
  };

  prototype.run = function (...values) {
    const report = guarded(() => reports.get(this) || new Report())();
    const tests = guarded(collect)(report, this.suite); // before `.only` removes any
    const runner = run.apply(this, values);
    guarded(listen)(report, tests, runner, this.options);
    return runner;
  };
};

/** Name each test, and remove those not wanted. Their files are still loaded, since they may hold root hooks. */
function collect(report, suite, tests = new Map()) {
  suite.tests = suite.tests.filter((each) => !each.file || isWanted(each.file));
  for (const each of suite.tests) if (each.file) tests.set(each, report.test(each.file, each.titlePath()));
  for (const child of suite.suites) collect(report, child, tests);
  return tests;
}

function listen(report, tests, runner, options) {
  const unreached = new Set(tests.values());
  const find = (runnable) => tests.get(runnable) || tests.get(runnable.retriedTest && runnable.retriedTest());
  const on = (event, listener) => runner.on(event, guarded(listener));

  function failTestsOf(hook, error) {
    const isAfterAll = hook.parent.getHooks("afterAll").includes(hook);
    hook.parent.eachTest((each) => {
      const isAffected = isAfterAll || unreached.has(find(each)) || each === hook.ctx.currentTest;
      const isSelected = !each.isPending() && runner._grep.test(each.fullTitle()) !== Boolean(runner._invert);
      if (find(each) && isAffected && isSelected) report.fail(find(each), error);
    });
  }

  on("pass", (each) => find(each) && !options.dryRun && report.add(find(each), "passed"));
  on("fail", (each, error) => {
    if (find(each)) report.fail(find(each), error);
    else if (each.type === "hook" && tests.size) failTestsOf(each, error);
  });
  on("test end", (each) => unreached.delete(find(each)));
  on("end", () => {
    for (const test of tests.values()) report.add(test, "skipped"); // any other outcome outranks this one
    if (!runner._abort && !(runner.failures && (options.bail || runner.suite.bail()))) report.end();
  });
}
