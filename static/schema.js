// The schema tree: folding, finding, arrow keys, and opening a field without leaving the page.
// Without this file, each field is a plain link.

const tree = document.querySelector("[role=tree]");
const panel = document.getElementById("panel");
const finder = document.getElementById("find-field");
const items = [...tree.children];
const parents = new Map();
items.reduce((above, item) => {
  parents.set(item, above[item.ariaLevel - 2]);
  return [...above.slice(0, item.ariaLevel - 1), item];
}, []);

const ancestors = (item) => (parents.get(item) ? [parents.get(item), ...ancestors(parents.get(item))] : []);
const shown = () => items.filter((item) => !item.hidden);
const selected = () => tree.querySelector("[aria-selected=true]");

// The tree is one tab stop.
function stopAt(chosen) {
  for (const item of items) item.tabIndex = item === chosen ? 0 : -1;
}

function refresh() {
  const text = finder.value.trim().toLowerCase();
  const matches = items.filter((item) => item.querySelector("b").textContent.toLowerCase().includes(text));
  const wanted = new Set(matches.flatMap((item) => [item, ...ancestors(item)]));
  for (const item of items) {
    const isFolded = ancestors(item).some((above) => above.ariaExpanded === "false");
    item.hidden = text ? !wanted.has(item) : isFolded;
  }
  document.getElementById("no-field").hidden = matches.length > 0;
  if (!tree.querySelector('[tabindex="0"]:not([hidden])')) stopAt(shown()[0]);
}

function fold(item, isOpen) {
  item.ariaExpanded = isOpen;
  refresh();
}

function focusPanel() {
  const first = panel.querySelector(".is-invalid") ?? panel.querySelector("[name=name]");
  first?.closest("details")?.setAttribute("open", "");
  (first ?? panel).focus({ preventScroll: true });
  if (panel.getBoundingClientRect().top < 0) panel.scrollIntoView({ behavior: "instant" });
}

async function openPanel({ href }) {
  const field = new URL(href).searchParams.get("field");
  const before = selected();
  await htmx.ajax("GET", href, { source: panel, target: panel, select: "#panel-content" });
  for (const item of items) item.ariaSelected = new URL(item.href).searchParams.get("field") === field;
  if (panel.querySelector("[data-is-open]")) focusPanel();
  else (before ?? shown()[0])?.focus();
}

document.addEventListener("click", (event) => {
  const link = event.target.closest("[role=treeitem], [data-opens-panel]");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  if (event.target.matches("[aria-expanded] > i")) fold(link, link.ariaExpanded === "false");
  else openPanel(link);
});

tree.addEventListener("focusin", ({ target }) => items.includes(target) && stopAt(target));

tree.addEventListener("keydown", (event) => {
  const item = event.target;
  const rows = shown();
  const next = rows[rows.indexOf(item) + 1];
  const act = {
    ArrowDown: () => next?.focus(),
    ArrowUp: () => (rows[rows.indexOf(item) - 1] ?? finder).focus(),
    ArrowRight: () => (item.ariaExpanded === "false" ? fold(item, true) : item.ariaExpanded && next?.focus()),
    ArrowLeft: () => (item.ariaExpanded === "true" ? fold(item, false) : parents.get(item)?.focus()),
    Home: () => rows[0].focus(),
    End: () => rows.at(-1).focus(),
    " ": () => item.click(),
  }[event.key];
  if (!act || event.altKey) return;
  event.preventDefault();
  act();
});

finder.addEventListener("input", refresh);
finder.addEventListener("keydown", (event) => {
  if (event.key !== "ArrowDown") return;
  event.preventDefault();
  shown()[0]?.focus();
});
panel.addEventListener("keydown", ({ key }) => key === "Escape" && (selected() ?? shown()[0])?.focus());

// It ends at the foot of the window, however many notices stand above it.
const fit = () => tree.style.setProperty("--top", `${tree.getBoundingClientRect().top + scrollY}px`);
addEventListener("resize", fit);
fit();
stopAt(selected() ?? items[0]);
if (selected()) tree.scrollTop = selected().offsetTop - tree.offsetTop - tree.clientHeight / 2;
if (panel.querySelector("[name=add], [role=alert], .is-invalid")) focusPanel();
else selected()?.focus({ preventScroll: true });
