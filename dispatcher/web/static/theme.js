// The choice of light or dark. It is no module, so that it runs before the page is first drawn.
"use strict";

{
  const { dataset } = document.documentElement;
  if (localStorage.theme) dataset.theme = localStorage.theme;
  addEventListener("click", ({ target }) => {
    if (target.id !== "theme") return;
    const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
    localStorage.theme = dataset.theme = (dataset.theme || system) === "dark" ? "light" : "dark";
  });
}
