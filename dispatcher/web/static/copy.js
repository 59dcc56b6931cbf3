// The Copy button beside a command.

const SHOWN_MILLISECONDS = 2_000;

/** A page that is served over plain HTTP to another machine has no `navigator.clipboard`. */
async function copy(element) {
  try {
    await navigator.clipboard.writeText(element.textContent);
    return true;
  } catch {
    getSelection().selectAllChildren(element);
    return document.execCommand("copy");
  }
}

document.addEventListener("click", async ({ target }) => {
  if (!target.matches(".command button")) return;
  target.textContent = (await copy(target.previousElementSibling)) ? "Copied" : "Selected";
  setTimeout(() => (target.textContent = "Copy"), SHOWN_MILLISECONDS);
});
