// Loaded before the page is drawn, so that it never shows in the wrong theme first.

const systemIsDark = matchMedia("(prefers-color-scheme: dark)");

// A browser that refuses storage still gets its choice for this page.
let chosenTheme = "";

function showTheme() {
  try {
    chosenTheme = localStorage.getItem("theme") ?? "";
  } catch {}
  document.documentElement.dataset.bsTheme = chosenTheme || (systemIsDark.matches ? "dark" : "light");
  for (const button of document.querySelectorAll("[data-chooses-theme]")) {
    button.ariaPressed = button.dataset.choosesTheme === chosenTheme;
  }
}

document.addEventListener("click", ({ target }) => {
  const button = target.closest("[data-chooses-theme]");
  if (!button) return;
  chosenTheme = button.dataset.choosesTheme;
  try {
    localStorage.setItem("theme", chosenTheme);
  } catch {}
  showTheme();
});

systemIsDark.addEventListener("change", showTheme);
addEventListener("storage", showTheme);
document.addEventListener("DOMContentLoaded", showTheme);
showTheme();
