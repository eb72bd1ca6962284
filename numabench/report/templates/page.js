"use strict";

function sortKey(cell) {
  const text = cell.dataset.order ?? cell.textContent.trim();
  const number = parseFloat(text.replace("−", "-"));
  return { text, number, missing: text === "" || text === "–" };
}

function sortBy(heading) {
  const body = heading.closest("table").tBodies[0];
  const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  for (const other of heading.parentNode.cells) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
  const keys = [...body.rows].map(row => ({ row, ...sortKey(row.cells[heading.cellIndex]) }));
  const numeric = keys.every(key => key.missing || !Number.isNaN(key.number));
  const collator = new Intl.Collator(undefined, { numeric: true });
  const compare = (a, b) => (numeric ? a.number - b.number : 0) || collator.compare(a.text, b.text);
  keys.sort((a, b) => a.missing - b.missing || sign * compare(a, b));
  body.append(...keys.map(key => key.row));
}

async function copy(button) {
  const code = button.parentNode.querySelector("pre");
  try {
    await navigator.clipboard.writeText(code.textContent);
    button.textContent = "Copied";
  } catch {
    // A page that is served without TLS has no clipboard.
    getSelection().selectAllChildren(code);
    button.textContent = "Selected";
  }
  setTimeout(() => (button.textContent = "Copy"), 2000);
}

document.addEventListener("click", ({ target }) => {
  if (target.matches(".sortable th button")) sortBy(target.parentNode);
  if (target.matches("button.copy")) copy(target);
  if (target.matches("a[href^='#']")) {
    const part = document.getElementById(target.hash.slice(1));
    for (let fold = part; (fold = fold?.closest("details")); fold = fold.parentNode) fold.open = true;
  }
});

addEventListener("beforeprint", () => {
  for (const fold of document.querySelectorAll("details:has(figure)")) fold.open = true;
});

function drawOccupancy(machine, { instances, pages, gpus, caption }) {
  for (const cpu of machine.querySelectorAll("[data-cpu]")) {
    const instance = instances.findIndex(cpus => cpus.includes(Number(cpu.dataset.cpu)));
    if (instance < 0) delete cpu.dataset.instance;
    else cpu.dataset.instance = instance % 4;
  }
  for (const bar of machine.querySelectorAll(".pages")) {
    const { percent = 0, text = "" } = pages[bar.dataset.node] ?? {};
    bar.style.setProperty("--share", `${percent}%`);
    bar.textContent = text;
  }
  for (const gpu of machine.querySelectorAll(".gpu")) {
    gpu.classList.toggle("used", gpus.includes(gpu.dataset.pci));
  }
  machine.querySelector(".occupancy").textContent = caption;
}

document.addEventListener("change", ({ target }) => {
  const occupancy = target.selectedOptions?.[0].dataset.occupancy;
  if (occupancy) drawOccupancy(target.closest(".machine"), JSON.parse(occupancy));
});
