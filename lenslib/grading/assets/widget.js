// Shows the page that Python drew, and reports each key, click or edit with the place that was on the screen.
function render({ model, el }) {
  const root = el.appendChild(document.createElement("div"));
  root.className = "lenslib";
  root.tabIndex = 0;
  root.dataset.lmSuppressShortcuts = "true"; // else JupyterLab takes 1, a, b and m as its own

  const send = (action, value = "") =>
    model.send({ action, value, place: Number(root.firstElementChild.dataset.place) });

  const show = () => {
    const hadFocus = root.contains(document.activeElement);
    if (hadFocus) root.focus({ preventScroll: true }); // sends a comment that is being typed
    root.innerHTML = model.get("page");
  };

  root.addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey || event.key === "Tab") return;
    event.stopPropagation();
    if (event.target.type === "text") {
      if (event.key === "Enter" || event.key === "Escape") root.focus();
      return;
    }
    event.preventDefault();
    if (event.key === "c") root.querySelector("[type=text]")?.focus();
    else if (!event.repeat || event.key.startsWith("Arrow")) send(event.key.toLowerCase());
  });
  root.addEventListener("pointerdown", (event) => {
    const { action, value } = event.target.closest("[data-action]")?.dataset ?? {};
    if (!action || event.button) return;
    root.focus({ preventScroll: true });
    send(action, value);
  });
  root.addEventListener("change", (event) => send(event.target.name, event.target.value));

  model.on("change:page", show);
  show();
  return () => model.off("change:page", show);
}

export default { render };
