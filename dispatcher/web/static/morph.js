// Making the page match a fresh copy of itself, while it keeps its focus, its scrolling and what was typed.

// The person or a script sets these, so the server's copy has no say in them.
const OWN_ATTRIBUTES = ["open", "style", "aria-busy", "data-selected", "data-guarded"];

export function morph(present, fresh) {
  if (present.nodeType !== Node.ELEMENT_NODE) {
    if (present.nodeValue !== fresh.nodeValue) present.nodeValue = fresh.nodeValue;
  } else if (present.dataset.static) {
    // A script may have added to it, so it is left alone until its key changes.
    if (present.dataset.static !== fresh.dataset.static) present.replaceWith(fresh);
  } else {
    copyAttributes(present, fresh);
    morphChildren(present, fresh);
  }
}

function copyAttributes(present, fresh) {
  for (const name of new Set([...present.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (OWN_ATTRIBUTES.includes(name) || value === present.getAttribute(name)) continue;
    if (value === null) present.removeAttribute(name);
    else present.setAttribute(name, value);
  }
}

/** A child with an id is matched by it. The others are matched in order, by their kind. One with `data-own` is a script's, and stays. */
function morphChildren(present, fresh) {
  const keyOf = (node) => `${node.nodeName} ${node.getAttribute?.("id") ?? ""}`;
  const isOwn = (node) => node?.dataset && "own" in node.dataset;
  const unmatched = Map.groupBy([...present.childNodes].filter((node) => !isOwn(node)), keyOf);
  const pairs = [...fresh.childNodes].map((child) => [unmatched.get(keyOf(child))?.shift(), child]);
  [...unmatched.values()].flat().forEach((node) => node.remove());
  let next = present.firstChild;
  for (const [match, child] of pairs) {
    while (isOwn(next)) next = next.nextSibling;
    // Moving an element would take its focus away. So the nodes in its way are passed, and moved in their turn.
    if (match?.contains(document.activeElement)) next = match;
    if (match && match === next) next = next.nextSibling;
    else present.insertBefore(match ?? child, next);
    if (match) morph(match, child);
  }
}
