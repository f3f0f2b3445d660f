// A part that refreshes itself for hours must wait while someone is using it.
document.addEventListener("htmx:beforeRequest", (event) => {
  const { elt, target } = event.detail;
  if (!elt.matches("[data-yields]")) return;
  const selection = getSelection();
  const isSelected = !selection.isCollapsed && target.contains(selection.anchorNode);
  if (isSelected || target.querySelector(":focus, details[open], .scrolls:hover")) event.preventDefault();
});

// Ticking dataflows in the list.

const boxes = () => [...document.querySelectorAll("input[form=bulk]")];

function showTicked() {
  const bar = document.getElementById("bulk");
  if (!bar) return;
  const ticked = boxes().filter((box) => box.checked).length;
  const all = bar.querySelector("[data-ticks-all]");
  all.checked = ticked === boxes().length;
  all.indeterminate = ticked > 0 && !all.checked;
  bar.querySelector("[data-ticked]").textContent = ticked ? `${ticked} selected` : "";
  for (const button of bar.querySelectorAll("button")) button.disabled = !ticked;
}

document.addEventListener("change", ({ target }) => {
  if (target.matches("[data-ticks-all]")) for (const box of boxes()) box.checked = target.checked;
  showTicked();
});

document.addEventListener("htmx:afterSettle", showTicked);
addEventListener("pageshow", showTicked);
