// A button that copies the text of the element that it names.
document.addEventListener("click", async ({ target }) => {
  const source = document.getElementById(target.dataset.copies);
  if (!source) return;
  // Over plain HTTP there is no clipboard, and the text is left selected for Ctrl-C.
  getSelection().selectAllChildren(source);
  if (!navigator.clipboard) return;
  await navigator.clipboard.writeText(source.textContent);
  target.textContent = "Copied";
});
