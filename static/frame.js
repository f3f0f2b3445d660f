// The frame's menus and search key, and keeping the address in step with htmx.

function closeMenus(except) {
  for (const menu of document.querySelectorAll("details.menu[open]")) {
    if (!menu.contains(except)) menu.open = false;
  }
}

document.addEventListener("click", ({ target }) => closeMenus(target));

document.addEventListener("keydown", (event) => {
  if (event.key === "Escape") {
    event.target.closest("details.menu[open]")?.querySelector("summary").focus();
    closeMenus(null);
  }
  if (event.key === "/" && !event.target.matches("input, textarea, select")) {
    event.preventDefault();
    document.getElementById("search")?.focus();
  }
});

document.addEventListener("htmx:configRequest", ({ detail: { elt, parameters } }) => {
  if (!elt.matches("form[data-keeps-address]")) return;
  const unused = parameters.period && parameters.period !== "custom" ? ["since", "until"] : [];
  for (const name of Object.keys(parameters)) {
    if (parameters[name] === "" || unused.includes(name)) delete parameters[name];
  }
});

// htmx's own history is off, since it would keep copies of pages, with their rows, in the browser.
document.addEventListener("htmx:afterRequest", ({ detail: { elt, xhr, successful } }) => {
  if (!successful) return;
  document.getElementById("lost-touch")?.toggleAttribute("hidden", true);
  if (elt.closest("[data-keeps-address]")) history.replaceState(null, "", xhr.responseURL);
});

for (const failure of ["htmx:responseError", "htmx:sendError"]) {
  document.addEventListener(failure, () => {
    document.getElementById("lost-touch")?.toggleAttribute("hidden", false);
  });
}
