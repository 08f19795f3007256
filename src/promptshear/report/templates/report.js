async function copy(text) {
  try {
    await navigator.clipboard.writeText(text);
    return true;
  } catch {
    // A page served over plain HTTP has no clipboard API.
    const area = document.body.appendChild(document.createElement("textarea"));
    area.style.position = "fixed";
    area.value = text;
    area.select();
    const copied = document.execCommand("copy");
    area.remove();
    return copied;
  }
}

for (const button of document.querySelectorAll("[data-copy]")) {
  const name = button.textContent;
  button.addEventListener("click", async () => {
    button.textContent = (await copy(JSON.parse(button.dataset.copy))) ? "Copied" : "Not copied";
    setTimeout(() => (button.textContent = name), 1500);
  });
}

for (const button of document.querySelectorAll("[data-pick]")) {
  button.addEventListener("click", () => {
    const { group, pick } = button.dataset;
    for (const other of document.querySelectorAll(`[data-group="${group}"]`)) {
      if (other.dataset.panel) other.hidden = other.dataset.panel !== pick;
      else other.setAttribute("aria-pressed", other === button);
    }
  });
}
