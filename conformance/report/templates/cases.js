// The tables of one operator or family: by version, by dtype and by case. Text is only ever set as text.
"use strict";

const data = JSON.parse(document.getElementById("data").textContent);
const GRAVEST_FIRST = Object.keys(data.marks).filter((verdict) => data.failures.includes(verdict));
const runs = data.runs.map((run) => ({
  ...run,
  cases: run.cases.map(([id, version, dtype, results]) => ({
    id, version, dtype,
    results: new Map(Object.entries(results).map(([importer, entry]) => {
      const [verdict, stage, message, finding] = entry.slice(0, 4).map((index) => data.texts[index]);
      return [importer, { verdict, stage, message, finding, unstable: entry.length > 4 }];
    })),
  })),
}));
let allCases = false;

function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

function valuesOf(name, cases) {
  return [...new Set(cases.map((each) => each[name]))].filter(Boolean).sort((a, b) => a.localeCompare(b, "en", { numeric: true }));
}

function table(corner, importers, rows) {
  const head = make("tr", {}, ...[corner, ...importers].map((text) => make("th", {}, text)));
  return make("div", { className: "scroll" }, make("table", { className: "map" }, make("thead", {}, head), make("tbody", {}, ...rows)));
}

function chooser(choice, text) {
  const link = make("a", { href: `?${new URLSearchParams({ ...chosenFilters(), ...choice })}#cases` }, text);
  link.onclick = (event) => {
    event.preventDefault();
    for (const [name, value] of Object.entries(choice)) filters.elements[name].value = value;
    applyFilters();
  };
  return link;
}

function square(results, choice) {
  if (!results.length) return make("td", { className: "missing" }, "missing");
  const passed = results.filter((result) => result.verdict === "pass").length;
  const scored = passed + results.filter((result) => data.failures.includes(result.verdict)).length;
  const worst = GRAVEST_FIRST.find((verdict) => results.some((result) => result.verdict === verdict));
  const [colour, symbol] = data.marks[worst ?? (scored ? "pass" : "unscored")];
  const depth = !scored ? 0 : !passed ? 3 : 2 * passed < scored ? 2 : 1;
  return make("td", { className: `${colour} d${depth}` }, chooser(choice, `${symbol} ${scored ? `${passed}/${scored}` : "unscored"}`));
}

function breakdown(name, title, cases, importers) {
  const rows = valuesOf(name, cases).map((value) => {
    const these = cases.filter((each) => each[name] === value);
    const squares = importers.map((importer) =>
      square(these.map((each) => each.results.get(importer)).filter(Boolean), { [name]: value, importer }));
    return make("tr", {}, make("th", { scope: "row" }, chooser({ [name]: value }, value)), ...squares);
  });
  return rows.length ? [make("h2", {}, `By ${name}`), table(title, importers, rows)] : [];
}

function resultCell(result, withMessage) {
  if (!result) return make("td", { className: "missing" }, "missing");
  const [colour, symbol] = data.marks[result.verdict];
  const text = `${symbol} ${result.verdict}${result.unstable ? " (unstable)" : ""}`;
  const content = result.finding ? make("a", { href: `${result.finding}.html` }, text) : text;
  const message = withMessage && result.message ? [make("p", { className: "message" }, result.message)] : [];
  return make("td", { className: `${colour} d1`, title: `${result.stage}: ${result.message}` }, content, ...message);
}

function draw() {
  const { q, env, importer, verdict, version, dtype } = chosenFilters();
  const run = runs.find((each) => each.name === env) ?? { importers: [], gaps: [], cases: [] };
  const importers = run.importers.filter((name) => !importer || name === importer);
  const cases = run.cases.filter((each) => {
    const results = importers.map((name) => each.results.get(name)).filter(Boolean);
    return importers.length && (!version || each.version === version) && (!dtype || each.dtype === dtype)
      && (!verdict || results.some((result) => result.verdict === verdict))
      && hasWords([each.id, ...results.map((result) => result.message)].join(" "), q);
  });
  const gaps = run.gaps.map((gap) => make("p", { className: "warning" }, `⚠ ${gap}`));
  document.getElementById("tables").replaceChildren(
    ...gaps, ...breakdown("version", "Version", cases, importers), ...breakdown("dtype", "Dtype", cases, importers));
  const rows = (allCases ? cases : cases.slice(0, AT_FIRST)).map((each) => make("tr", {},
    make("th", { scope: "row", className: "case" }, each.id),
    ...importers.map((name) => resultCell(each.results.get(name), importers.length === 1))));
  const more = make("button", { type: "button", onclick: () => { allCases = true; draw(); } }, "Show all");
  document.getElementById("cases").replaceChildren(table("Case", importers, rows), ...(rows.length < cases.length ? [more] : []));
  for (const row of document.querySelectorAll("#findings > li")) {
    row.hidden = !matchesFields(row, { env, ...(importer && { importer }), ...(verdict && { verdict }) });
  }
  document.getElementById("matches").textContent = `${cases.length} of ${run.cases.length} cases match`;
}

for (const name of ["version", "dtype"]) {
  const values = valuesOf(name, runs.flatMap((run) => run.cases));
  filters.elements[name].append(...values.map((value) => new Option(value)));
  filters.elements[name].parentElement.hidden = !values.length;
}
filters.elements.env.value = runs.find((run) => run.cases.length).name;
filters.addEventListener("filter", draw);
