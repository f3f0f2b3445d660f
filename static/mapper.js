// The mapper: its live preview, searching hundreds of fields, and the calculated-field editor.

(() => {
  const form = document.querySelector("form.mapper");
  if (!form) return;
  const byId = (id) => document.getElementById(id);
  const all = (selector, root = form) => [...root.querySelectorAll(selector)];
  const rows = all("[data-row]").map((element) => {
    const [name, keep, hash] = ["name", "keep", "hash"].map((part) =>
      element.querySelector(`[name^="${part}-"]`),
    );
    return { element, name, keep, hash, about: () => byId(name.name.replace("name", "about")) };
  });
  const columns = all("[data-column]");
  const rowOf = (inside) => rows.find((row) => row.element.contains(inside));
  const hasWords = (text, { value }) =>
    value.toLowerCase().split(/\s+/).every((word) => text.toLowerCase().includes(word));
  let timer, chosenRow;

  const STATES = {
    all: () => true,
    missing: (row) => "missing" in row.about().dataset,
    doubtful: (row) => "doubtful" in row.about().dataset,
    used: (row) => row.keep?.checked ?? Boolean(row.name.value || row.about().dataset.placeholder),
    unused: (row) => !STATES.used(row),
    hashed: (row) => STATES.used(row) && row.hash?.checked,
  };

  // Only when asked: a row that vanished as it was mended would take the focus with it.
  function filterRows() {
    const state = STATES[byId("shown-fields").value];
    for (const row of rows) {
      const text = `${row.element.dataset.row} ${row.name.value}`;
      row.element.hidden = !(state(row) && hasWords(text, byId("find-field")));
    }
    const shown = rows.filter((row) => !row.element.hidden).map((row) => row.element.dataset.row);
    for (const group of all("[data-group]")) {
      group.hidden = !shown.some((label) => label.startsWith(`${group.dataset.group}.`));
    }
    byId("no-field").hidden = shown.length > 0;
  }

  function filterColumns() {
    for (const column of columns) {
      const isWanted = !byId("only-unread").checked || column.classList.contains("is-unread");
      column.hidden = !(isWanted && hasWords(column.dataset.column, byId("find-column")));
    }
  }

  function takeStock() {
    const count = (state) => rows.filter(STATES[state]).length;
    const used = `${count("used")} of ${rows.length} ${rows[0]?.keep ? "kept" : "mapped"}`;
    const doubts = count("doubtful");
    byId("tally").textContent = doubts ? `${used}, ${doubts} to check` : used;
    for (const { name, keep, about } of rows) {
      const placeholder = about().dataset.placeholder ?? "Not mapped";
      if (!keep && name.placeholder !== placeholder) name.placeholder = placeholder;
    }
    const unread = byId("outcome").dataset.unread?.split("\n");
    if (!unread) return;
    for (const column of columns) {
      column.classList.toggle("is-unread", unread.includes(column.dataset.column));
    }
    filterColumns();
  }

  function preview(delay = 0) {
    clearTimeout(timer);
    timer = setTimeout(() => htmx.trigger(byId("previews"), "remap"), delay);
  }

  // Swapping only what differs leaves the focus and the scroll alone, and is quick.
  byId("previews").addEventListener("htmx:beforeSwap", ({ detail }) => {
    detail.shouldSwap = false;
    if (detail.isError) return;
    const reply = new DOMParser().parseFromString(detail.serverResponse, "text/html");
    for (const shown of all("[data-live]")) {
      const fresh = reply.getElementById(shown.id);
      if (!fresh) {
        if (shown.matches(".about-extra")) shown.replaceChildren();
      } else if (!shown.isEqualNode(fresh)) {
        const left = shown.querySelector(".scrolls")?.scrollLeft;
        shown.replaceWith(fresh);
        if (left) fresh.querySelector(".scrolls")?.scrollTo(left, 0);
      }
    }
    takeStock();
  });

  const changed = () => form.elements.version.dispatchEvent(new Event("change", { bubbles: true }));

  function setSource(row, label) {
    row.name.value = label;
    row.name.focus();
    changed();
  }

  const partOf = (line, name) => line.querySelector(`[name=extra-${name}]`);
  const blankLine = all(".extra").at(-1).cloneNode(true);

  function addLine() {
    const line = blankLine.cloneNode(true);
    const number = all(".extra").length + 1;
    for (const name of ["id", "aria-label", "aria-describedby"]) {
      for (const part of all(`[${name}]`, line)) {
        part.setAttribute(name, part.getAttribute(name).replace(/\d+$/, number));
      }
    }
    byId("add-extra").before(line);
    return line;
  }

  const isBlank = (line) => !partOf(line, "destination").value && !partOf(line, "source").value;

  // The line starts as what the row did, so a hashed column stays hashed.
  function calculate(row) {
    const line = all(".extra:not([hidden])").find(isBlank) ?? addLine();
    const column = columns.find((each) => each.dataset.column === row.name.value);
    const source = column?.dataset.spelled ?? row.name.value;
    const hashed = byId("extras").dataset.hashing.split("…").join(source);
    partOf(line, "destination").value = row.element.dataset.destination;
    partOf(line, "sourceType").value = "EXPRESSION";
    partOf(line, "source").value = source && row.hash?.checked ? hashed : source;
    row.name.value = "";
    form.querySelector(".picker").open = true;
    partOf(line, "source").focus();
    partOf(line, "source").select();
    changed();
  }

  // A line keeps its place, by which the preview knows it.
  function removeLine(line) {
    partOf(line, "destination").value = partOf(line, "source").value = "";
    line.hidden = true;
    if (!all(".extra:not([hidden])").length) addLine();
    partOf(all(".extra:not([hidden])").at(-1), "source").focus({ preventScroll: true });
    changed();
  }

  const CLICKS = {
    "[data-clears]": (button) => setSource(rowOf(button), ""),
    "[data-calculates]": (button) => calculate(rowOf(button)),
    "[data-removes-extra]": (button) => removeLine(button.closest(".extra")),
    "#add-extra": () => partOf(addLine(), "destination").focus(),
    "[data-column]": ({ dataset }) => {
      if (chosenRow && !chosenRow.element.hidden) setSource(chosenRow, dataset.column);
    },
    "[data-keeps]": ({ dataset }) => {
      for (const row of rows) if (!row.element.hidden) row.keep.checked = Boolean(dataset.keeps);
      changed();
    },
    "#refused a": ({ hash }) => {
      [byId("find-field").value, byId("shown-fields").value] = ["", "all"];
      filterRows();
      byId(hash.slice(1)).focus();
    },
  };

  form.addEventListener("click", (event) => {
    for (const [selector, act] of Object.entries(CLICKS)) {
      const pressed = event.target.closest(selector);
      if (!pressed) continue;
      event.preventDefault();
      act(pressed);
    }
  });

  form.addEventListener("change", ({ target }) => target.form === form && preview());

  form.addEventListener("input", ({ target, inputType }) => {
    if (target.matches("#find-field, #shown-fields")) filterRows();
    else if (target.matches("#find-column, #only-unread")) filterColumns();
    else if (target.matches(".expression") || inputType === "insertReplacementText") preview(350);
  });

  form.addEventListener("focusin", ({ target }) => {
    if (!target.closest("[data-destination]")) {
      if (!target.closest(".source-columns")) choose(undefined);
      return;
    }
    choose(rowOf(target));
    // Hundreds of inputs that each watch a long list would slow the whole page.
    chosenRow.name.setAttribute("list", "columns");
  });

  function choose(row) {
    chosenRow?.element.classList.remove("is-chosen");
    row?.element.classList.add("is-chosen");
    chosenRow = row;
  }

  const DRAGGED = "application/x-forebay-column";
  form.addEventListener("dragstart", ({ target, dataTransfer }) => {
    if (target.dataset?.column) dataTransfer.setData(DRAGGED, target.dataset.column);
  });
  for (const type of ["dragover", "drop"]) {
    form.addEventListener(type, (event) => {
      const row = event.dataTransfer.types.includes(DRAGGED) && rowOf(event.target);
      if (!row) return;
      event.preventDefault();
      if (type === "drop") setSource(row, event.dataTransfer.getData(DRAGGED));
      else choose(row);
    });
  }

  // The picker is one stop for Tab. Arrows move through it, and Enter takes the best match.
  const picker = form.querySelector(".picker");
  for (const choice of all("[data-inserts]")) choice.tabIndex = -1;
  for (const list of all(".scrolls", picker)) list.tabIndex = 0;
  picker.addEventListener("keydown", (event) => {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (!step && !(event.key === "Enter" && event.target.matches("input"))) return;
    event.preventDefault();
    const choices = all("[data-inserts]:not([hidden])").sort((a, b) => a.style.order - b.style.order);
    if (!step) return choices[0]?.click();
    (choices[choices.indexOf(event.target) + step] ?? picker.querySelector("input")).focus();
  });

  byId("mapped").addEventListener("keydown", (event) => {
    const shown = () => rows.filter((row) => !row.element.hidden);
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (event.key === "Enter" && event.target.id === "find-field") {
      const [first] = shown();
      (first?.keep ?? first?.name)?.focus();
    } else if (step && event.target.matches("td [type=checkbox]")) {
      const next = shown()[shown().indexOf(rowOf(event.target)) + step];
      next?.element.querySelector(`[name^="${event.target.name.split("-")[0]}-"]`)?.focus();
    } else return;
    event.preventDefault();
  });

  takeStock();
})();
