// Search and filters, kept in the URL. Rows are the children of each ".filtered", and their data-* attributes are
// named after the form's fields. A page that draws its own rows listens for "filter" on the form.
"use strict";

const filters = document.getElementById("filters");
const AT_FIRST = 400;

function chosenFilters() {
  return Object.fromEntries([...new FormData(filters)].filter(([, value]) => value));
}

function hasWords(text, query = "") {
  const lower = text.toLowerCase();
  return query.toLowerCase().split(/\s+/).every((word) => lower.includes(word));
}

function matchesFields(row, fields) {
  return Object.entries(fields).every(([name, value]) => (row.dataset[name] ?? "").split("|").includes(value));
}

function filterRows() {
  const { q, ...fields } = chosenFilters();
  let total = 0;
  let matching = 0;
  for (const list of document.querySelectorAll(".filtered")) {
    let found = 0;
    for (const row of list.children) {
      const matches = matchesFields(row, fields) && (!q || hasWords(`${row.textContent} ${row.dataset.words ?? ""}`, q));
      found += matches;
      row.hidden = !matches || (found > AT_FIRST && !list.more?.pressed);
    }
    if (found > AT_FIRST && !list.more) {
      list.more = Object.assign(document.createElement("button"), { type: "button", textContent: "Show all" });
      list.more.onclick = () => { list.more.pressed = true; filterRows(); };
      (list.closest(".scroll") ?? list).after(list.more);
    }
    if (list.more) list.more.hidden = found <= AT_FIRST || list.more.pressed;
    list.closest("section")?.toggleAttribute("hidden", !found);
    total += list.children.length;
    matching += found;
  }
  if (total) document.getElementById("matches").textContent = `${matching.toLocaleString("en")} of ${total.toLocaleString("en")} match`;
}

function applyFilters() {
  const query = new URLSearchParams(chosenFilters()).toString();
  history.replaceState(null, "", (query ? `?${query}` : location.pathname.split("/").pop()) + location.hash);
  for (const link of document.querySelectorAll("[data-keeps-filters]")) link.search = query;
  filterRows();
  filters.dispatchEvent(new Event("filter"));
}

addEventListener("DOMContentLoaded", () => {
  for (const button of document.querySelectorAll("[data-copy]")) {
    button.onclick = async () => {
      const source = document.getElementById(button.dataset.copy);
      try {
        await navigator.clipboard.writeText(source.textContent);
        button.textContent = "Copied";
      } catch {
        source.closest("details").open = true;
        getSelection().selectAllChildren(source);
        source.scrollIntoView();
      }
    };
  }
  if (!filters) return;
  for (const [name, value] of new URLSearchParams(location.search)) {
    const field = filters.elements.namedItem(name);
    // A value that this report lacks matches nothing, rather than everything.
    if (field?.options && ![...field.options].some((option) => option.value === value)) field.add(new Option(value));
    if (field) field.value = value;
  }
  filters.addEventListener("input", applyFilters);
  filters.addEventListener("submit", (event) => event.preventDefault());
  applyFilters();
});
