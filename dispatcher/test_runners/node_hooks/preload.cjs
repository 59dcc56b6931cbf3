// Every Node process of a gate loads this first. It loads the hook for the program that the process is.
"use strict";

const HOOKS = [
  [/\/node_modules\/jest(-cli)?\/bin\/jest(\.js)?$/, "./jest.cjs"],
  [/\/node_modules\/vitest\/(vitest\.mjs|dist\/cli\.js)$/, "./vitest.cjs"],
  [/\/node_modules\/mocha\/(bin\/_?mocha|lib\/cli\/cli|lib\/nodejs\/worker)(\.c?js)?$/, "./mocha.cjs"],
  [/\/(bin|dist)\/(npm-cli|pnpm|yarn)\.[cm]?js$/, "./package_scripts.cjs"],
];

function entryScript() {
  try {
    return require.resolve(require("path").resolve(process.argv[1]));
  } catch {
    return ""; // as with `node -e`
  }
}

try {
  if (require("worker_threads").isMainThread) {
    const entry = entryScript();
    const hook = HOOKS.find(([pattern]) => pattern.test(entry));
    require(hook ? hook[1] : "./node_test.cjs")(entry); // any script may use node:test
  }
} catch {
  // A version that a hook does not know gives no outcomes, and runs as it would have.
}
