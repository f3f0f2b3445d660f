// Uploads with progress, and the small comforts of the wizard's forms.

const on = (name, listener, options) => document.addEventListener(name, listener, options);
let isSending = false;
let isEdited = false;

function size(bytes) {
  const power = Math.min(3, Math.max(1, Math.floor(Math.log2(bytes || 1) / 10)));
  return `${(bytes / 1024 ** power).toFixed(1)} ${["", "KB", "MB", "GB"][power]}`;
}

// The file is the request's whole body, so the server can store it as it arrives.
function send(form, file) {
  const [status, progress] = ["[role=status]", ".upload-progress"].map((s) => form.querySelector(s));
  const input = form.elements.file;
  const request = new XMLHttpRequest();
  const end = (words) => {
    isSending = input.disabled = false;
    progress.hidden = true;
    status.textContent = words;
    input.value = "";
  };
  request.upload.onprogress = ({ loaded, total }) => {
    progress.firstChild.value = (100 * loaded) / (total || 1);
    status.textContent =
      loaded < total ? `${file.name}: ${size(loaded)} of ${size(total)}` : `Reading ${file.name}…`;
  };
  request.onabort = () => end("The upload was stopped.");
  request.onerror = () => end("The upload was cut short. Check your connection, and send it again.");
  request.onload = () => {
    const next = request.getResponseHeader("Location");
    isSending = false;
    if (next) return location.assign(next);
    const page = new DOMParser().parseFromString(request.responseText, "text/html");
    end(page.querySelector("main p, p")?.textContent ?? `The server refused it (${request.status}).`);
  };
  request.open("POST", form.action);
  request.setRequestHeader("Content-Type", "application/octet-stream");
  request.setRequestHeader("X-CSRFToken", form.elements.csrfmiddlewaretoken.value);
  request.setRequestHeader("X-File-Name", encodeURIComponent(file.name));
  request.setRequestHeader("X-File-Size", file.size);
  progress.lastChild.onclick = () => request.abort();
  progress.hidden = false;
  isSending = input.disabled = true;
  status.textContent = `Uploading ${file.name}…`;
  request.send(file);
}

on("change", (event) => {
  const { target } = event;
  if (!target.matches(".upload [type=file]") || !target.files.length) return;
  event.stopPropagation();
  send(target.form, target.files[0]);
}, { capture: true });

for (const name of ["dragenter", "dragleave", "drop"]) {
  on(name, ({ target }) => target.closest?.(".drop-zone")?.classList.toggle("is-target", name === "dragenter"));
}

addEventListener("beforeunload", (event) => isSending && event.preventDefault());

// Ticked tables stay ticked through a search, and in folders that are not open.
const ticked = new Set(JSON.parse(document.getElementById("ticked")?.textContent ?? "[]"));

function showTicks() {
  for (const box of document.querySelectorAll("[name=tables]")) box.checked = ticked.has(box.value);
  const button = document.getElementById("use-ticked");
  if (button) button.textContent = ticked.size > 1 ? `Next, with ${ticked.size} tables` : "Next";
}

on("htmx:afterSettle", showTicks);
showTicks();
document.getElementById("choose")?.addEventListener("formdata", ({ formData }) => {
  formData.delete("tables");
  for (const path of ticked) formData.append("tables", path);
});

on("input", ({ target }) => {
  if (target.name === "tables") {
    ticked[target.checked ? "add" : "delete"](target.value);
    showTicks();
  }
  if (target.name === "frequency") {
    const { interval } = target.form.elements;
    const least = target.parentElement.dataset.leastMinutes;
    if (target.value === "minute") interval.value = Math.max(interval.value, least);
    else if (interval.value === least) interval.value = 1;
  }
  if (target.matches("[data-narrows]")) {
    for (const label of target.closest(".choices").querySelectorAll("label")) {
      label.hidden = !label.textContent.toLowerCase().includes(target.value.toLowerCase());
    }
  }
  isEdited ||= Boolean(target.name) && target.form?.id === "step";
});

on("keydown", (event) => {
  if (event.key === "Enter" && event.target.matches("[data-narrows]")) event.preventDefault();
});

function clear(line) {
  for (const select of line.querySelectorAll("select")) select.selectedIndex = 0;
  line.querySelector("input").value = "";
  line.firstElementChild.focus();
}

on("click", (event) => {
  const button = event.target.closest("button, a");
  if (button?.dataset.ticks) {
    const shown = button.closest(".choices").querySelectorAll("label:not([hidden]) input");
    for (const box of shown) box.checked = button.dataset.ticks === "all";
  } else if (button?.matches("[data-adds]")) {
    button.before(button.previousElementSibling.cloneNode(true));
    clear(button.previousElementSibling);
  } else if (button?.matches("[data-removes]")) {
    const line = button.closest(".condition");
    if (line.parentElement.querySelectorAll(".condition").length === 1) return clear(line);
    line.parentElement.querySelector("[data-adds]").focus();
    line.remove();
  } else if (isEdited && button?.closest("[data-guards]")) {
    if (!confirm("Leave this step without saving it?")) event.preventDefault();
  }
});

const zones = document.querySelector("[data-guesses-zone]")?.closest("form").elements.time_zone;
const ownZone = Intl.DateTimeFormat().resolvedOptions().timeZone;
if (zones && [...zones.options].some(({ value }) => value === ownZone)) zones.value = ownZone;
