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

const ROWS_AT_FIRST = 100;
const SAME_PLACE = 1.5; // In pixels. A pointer cannot tell closer dots apart.
const REACH = 24; // In pixels, from a dot to a click that selects it.
const FATES = ["broken", "fixed", "wrong", "right"];

const all = (selector) => [...document.querySelectorAll(selector)];
const form = document.getElementById("browser");
const rows = form ? JSON.parse(document.getElementById("row-data").textContent) : [];
let selected = document.querySelector('[aria-pressed="true"]').dataset.pick;
let showAll = false;

function select(name, clicked) {
  const top = clicked.getBoundingClientRect().top;
  selected = name;
  for (const panel of all("[data-panel]")) panel.hidden = panel.dataset.panel !== name;
  for (const button of all("[data-pick]")) button.ariaPressed = button.dataset.pick === name;
  for (const dot of all("[data-dot]")) dot.classList.toggle("chosen", dot.dataset.dot === name);
  listRows();
  // Panels above change height. What was clicked stays under the pointer.
  scrollBy(0, clicked.getBoundingClientRect().top - top);
}

for (const button of all("[data-pick]")) {
  button.addEventListener("click", () => select(button.dataset.pick, button));
}

// Dots overlap, so the nearest centre decides, and not whichever dot is drawn on top.
document.querySelector("#front .chart")?.addEventListener("pointerup", (event) => {
  const dots = all("[data-dot]").map((dot) => {
    const { x, y, width, height } = dot.getBoundingClientRect();
    return { name: dot.dataset.dot, x: x + width / 2, y: y + height / 2 };
  });
  const apart = (a, b) => Math.hypot(a.x - b.x, a.y - b.y);
  const nearest = dots.reduce((a, b) => (apart(b, event) < apart(a, event) ? b : a));
  if (apart(nearest, event) > REACH) return;
  const names = dots.filter((dot) => apart(dot, nearest) < SAME_PLACE).map((dot) => dot.name);
  const place = names.indexOf(selected);
  select(place < 0 ? nearest.name : names[(place + 1) % names.length], event.currentTarget);
});

// Strings become text nodes, so no row is ever read as markup.
function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

function rowElement({ inputs, right, answers }) {
  const chip = (name, ...rest) => element("span", "chip", element("small", "", name), " ", ...rest);
  const chips = right === null ? [] : [chip("right", element("bdi", "", right))];
  for (const name of new Set(["start", selected])) {
    const { output, reply, score } = answers[name];
    const tone = "scored" in form.dataset ? "" : score ? "better" : "worse";
    const own = chip(name, element(output === null ? "i" : "bdi", tone, output ?? "unreadable"));
    if (reply !== null) own.append(" ", element("small", "", "replied "), element("q", "", reply));
    if (!tone) own.append(" ", element("small", "", `scores ${(100 * score).toFixed(1)}`));
    chips.push(own);
  }
  const texts = inputs.map(([column, text]) =>
    element("div", "text", inputs.length > 1 ? element("small", "", `${column} `) : "", text),
  );
  return element("div", "row", ...texts, element("p", "chips", ...chips));
}

function listRows(everything = showAll) {
  if (!form) return;
  form.hidden = !(selected in rows[0].answers);
  if (form.hidden) return;
  const { words, fate, right, all: more } = form.elements;
  const sought = words.value.trim().toLowerCase();
  const texts = ({ inputs, right, answers }) => [
    right,
    ...inputs.map(([, text]) => text),
    ...[answers.start, answers[selected]].flatMap(({ output, reply }) => [output ?? "unreadable", reply]),
  ];
  const own = (row) => row.answers[selected];
  const size = (row) => Math.abs(own(row).score - row.answers.start.score);
  const rank = (row) => FATES.indexOf(own(row).fate);
  const found = rows
    .filter((row) => !fate.value || own(row).fate === fate.value)
    .filter((row) => !right?.value || row.right === JSON.parse(right.value))
    .filter((row) => texts(row).some((text) => text?.toLowerCase().includes(sought)))
    .sort((a, b) => rank(a) - rank(b) || size(b) - size(a) || own(a).score - own(b).score);
  const shown = everything ? found : found.slice(0, ROWS_AT_FIRST);
  document.getElementById("listed").replaceChildren(...shown.map(rowElement));
  more.hidden = shown.length === found.length;
  const count = (some) => some.length.toLocaleString("en");
  form.querySelector("[role=status]").textContent =
    `${count(found)} of ${count(rows)} rows` + (more.hidden ? "" : `; the first ${count(shown)} are shown`);
}

form?.addEventListener("submit", (event) => event.preventDefault());
form?.addEventListener("input", () => listRows((showAll = false)));
form?.elements.all.addEventListener("click", () => listRows((showAll = true)));
listRows();

// On a narrow screen, struck-out text would push the new text out of sight.
if (matchMedia("(max-width: 44rem)").matches) for (const box of all(".show-removed")) box.checked = false;

let folded = [];
addEventListener("beforeprint", () => {
  folded = all("details:not([open])");
  for (const details of folded) details.open = true;
  listRows(true);
});
addEventListener("afterprint", () => {
  for (const details of folded) details.open = false;
  listRows();
});
