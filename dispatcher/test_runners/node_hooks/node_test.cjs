// node:test. A `--test-reporter` would replace the default one, so this listens in the process of each file.
// Any script may turn out to use node:test. Until it does, nothing is loaded or written.
"use strict";

const shared = () => require("./report.cjs");
const hasLoadedNodeTest = () => process.moduleLoadList.includes("NativeModule internal/test_runner/harness");

module.exports = (entry) => {
  // `node --test` starts a process for each file. With no isolation it runs them all, and events name the file.
  const hasAllFiles = process.execArgv.includes("--test");
  if (hasAllFiles && !/test-isolation[= ]none/.test(process.execArgv.join(" "))) return;
  const hasOneFile = entry && !hasAllFiles;
  let file;
  const start = () => (file = file || new TestFile(hasOneFile ? entry : undefined));

  if (process.env.NODE_TEST_CONTEXT) {
    if (!shared().isWanted(entry)) process.exit(0);
    start();
  }
  process.on("uncaughtExceptionMonitor", (error) => {
    if (file || (hasOneFile && hasLoadedNodeTest())) shared().guarded(() => start().onUncaught(error))();
  });
  whenInUse(() => shared().guarded(onFirstTest)((test) => start().listen(test.reporter)));
};

/** node:test listens for `beforeExit` once it has made its root test, and before it makes any other. */
function whenInUse(action) {
  if (hasLoadedNodeTest()) return action();
  process.on("newListener", function watch(event) {
    if (event !== "beforeExit" || !hasLoadedNodeTest()) return;
    process.off("newListener", watch);
    action();
  });
}

/** Tests are async resources. A script that calls `run()` has only a `FileTest` for each file, and does not report. */
function onFirstTest(action) {
  const hook = require("async_hooks").createHook({
    init: shared().guarded((_id, type, _trigger, test) => {
      if (type !== "Test" || !["Test", "Suite"].includes(test.constructor.name)) return;
      hook.disable();
      // The test is still being constructed. Its parent's stream of events is the first thing that it is given.
      Object.defineProperty(test, "reporter", {
        configurable: true,
        set(value) {
          Object.defineProperty(test, "reporter", { value, writable: true, enumerable: true });
          shared().guarded(action)(test);
        },
      });
    }),
  });
  hook.enable();
}

class TestFile {
  constructor(path) {
    const { Report, guarded, hideFromChildren } = shared();
    hideFromChildren();
    this.path = path;
    this.report = new Report();
    this.uncaught = new Set(); // errors that no test has been blamed for
    this.root = { titles: [], ran: [] };
    this.open = []; // the test or suite that is being reported, after those that it is in
    process.setMaxListeners(process.getMaxListeners() + 1);
    process.prependListener("beforeExit", () => (this.hasRunOut = true));
    process.on("exit", guarded((code) => this.onExit(code)));
  }

  listen(events) {
    const on = (event, listener) => events.on(event, shared().guarded(listener));
    this.hasTests = true;
    on("test:dequeue", () => (this.hasBegun = true));
    on("test:start", ({ name, nesting }) => {
      this.open.length = nesting;
      this.open.push({ titles: [...(this.open[nesting - 1] || this.root).titles, name], ran: [] });
    });
    on("test:pass", (data) => this.onResult(data));
    on("test:fail", (data) => this.onResult(data));
    on("test:plan", ({ nesting }) => nesting === 0 && (this.hasEnded = true));
  }

  onResult({ file, nesting, skip, todo, expectFailure, details: { type, error } }) {
    const { report, path = file } = this;
    const [own] = this.open.splice(nesting); // a failed `after` hook of the file has no start
    const isSet = (flag) => flag !== undefined && flag !== false;
    const hasFailed = error && !isSet(todo);
    const cause = error && error.code === "ERR_TEST_FAILURE" && error.cause ? error.cause : error;
    const { ran } = own || this.root;
    this.uncaught.delete(cause);
    if (own && type !== "suite") {
      const test = report.test(path, own.titles);
      const isSkipped = [skip, todo, expectFailure].some(isSet);
      if (hasFailed) report.fail(test, cause);
      else report.add(test, isSkipped ? "skipped" : "passed");
      if (!isSkipped) ran.push(test);
    } else if (hasFailed && error.failureType !== "subtestsFailed") {
      for (const test of ran.length ? ran : [report.wholeFile(path)]) report.fail(test, cause);
    }
    if (own) (this.open[nesting - 1] || this.root).ran.push(...ran);
  }

  /** Between declaring a test and running one, an error ends the process with no `exit` event. */
  onUncaught(error) {
    this.uncaught.add(error);
    const { report, path } = this;
    if (path && this.hasTests && !this.hasBegun) report.fail(report.wholeFile(path), error);
  }

  onExit(code) {
    const { report, path, uncaught } = this;
    if (path && code !== 0 && (uncaught.size || !report.hasFailure)) {
      const [error = `The process exited with code ${code}.`] = uncaught;
      report.fail(report.wholeFile(path), error);
    } else if (!this.hasTests && this.hasRunOut) {
      report.add(report.wholeFile(path), hasLoadedNodeTest() ? "skipped" : "passed"); // a plain script is one test
    }
    if (this.hasTests ? this.hasEnded : this.hasRunOut || uncaught.size) report.end();
  }
}
