// The support table: a row for each operator and chosen importer, and a column for each dtype.
"use strict";

const data = JSON.parse(document.getElementById("data").textContent);
const ROWS_AT_FIRST = 250;
const versions = data.rows.map(([operator, number, first, last, domain, dtypes], index) => ({ operator, number, first, last, domain, dtypes, index }));
let showsAll = false;

// Returns the groups of operator versions that each get a row per importer.
function groupsAt(opset) {
  const span = ({ first, last, domain }) => `${domain ? "ml " : ""}${first === last ? first : `${first}–${last}`}`;
  if (!opset) {
    return [...new Set(versions.map((each) => each.operator))]
      .map((operator) => ({ operator, versions: versions.filter((each) => each.operator === operator), opsets: "" }));
  }
  // The operators of ai.onnx.ml have opsets of their own, so each is shown in every version.
  return versions
    .filter((each) => opset === "each" || each.domain || (each.first <= opset && opset <= each.last))
    .map((each) => ({ operator: each.operator, versions: [each], opsets: span(each) }));
}

function outcomesOf(importer, group, dtype, shapes) {
  const sums = Object.fromEntries(data.outcomes.map((name) => [name, 0]));
  for (const version of group.versions) {
    const [fixed = [], dynamic = []] = importer.cells[version.index][dtype] ?? [];
    for (const counts of { static: [fixed], dynamic: [dynamic] }[shapes] ?? [fixed, dynamic]) {
      counts.forEach((number, position) => { sums[data.outcomes[position]] += number; });
    }
  }
  return sums;
}

function statusOf({ passed, refused, wrong, crashed }) {
  if (wrong || crashed) return "wrong";
  if (refused) return passed ? "partly" : "refused";
  return passed ? "supported" : "not tested";
}

function cell(importer, group, dtype, shapes) {
  if (!group.versions.some((version) => version.dtypes.includes(dtype))) {
    return make("td", { className: "barred", title: `${dtype}: the spec does not allow it` });
  }
  const sums = outcomesOf(importer, group, dtype, shapes);
  const status = statusOf(sums);
  const [colour, symbol] = data.statuses[status];
  const counts = Object.entries(sums).filter(([, number]) => number).map(([name, number]) => `${number} ${name}`);
  const title = `${dtype}: ${counts.join(", ") || status}`;
  if (!counts.length) return make("td", { className: colour, title }, symbol);
  const query = new URLSearchParams({ env: importer.env, importer: importer.name, dtype });
  if (group.versions.length === 1) query.set("version", group.versions[0].number);
  return make("td", { className: colour, title }, make("a", { href: `${data.pages[group.operator]}?${query}`, ariaLabel: title }, symbol));
}

// With one importer, an operator is one row. With several, it is a heading above a row for each.
function body(group, importers, dtypes, shapes) {
  const words = group.operator.split(/(?<=[a-z])(?=[A-Z])/).flatMap((word) => [word, make("wbr")]);
  const name = make("th", { scope: "row" }, ...words, " ", make("small", {}, group.opsets));
  const row = (head, importer) => make("tr", {}, head, ...dtypes.map((dtype) => cell(importer, group, dtype, shapes)));
  if (importers.length === 1) return make("tbody", {}, row(name, importers[0]));
  return make("tbody", {}, make("tr", {}, name),
    ...importers.map((each) => row(make("th", { scope: "row", className: "who", title: each.title }, each.name), each)));
}

function draw() {
  const chosen = chosenFilters();
  const words = wordsOf(chosen.get("q"));
  const importers = data.importers.filter((each) => allows(chosen, "importer", each.name));
  const all = groupsAt(chosen.get("opset")).map((group) => ({ ...group, rank: rankOf(words, "", group.operator) }));
  const groups = all.filter((group) => importers.length && group.rank !== NO_MATCH).sort((a, b) => a.rank - b.rank);
  const shown = showsAll ? groups : groups.slice(0, Math.ceil(ROWS_AT_FIRST / importers.length));
  const isAllowed = (dtype) => shown.some((group) => group.versions.some((version) => version.dtypes.includes(dtype)));
  const dtypes = data.dtypes.filter((dtype) => chosen.has("dtype") ? allows(chosen, "dtype", dtype) : isAllowed(dtype));
  const bodies = shown.map((group) => body(group, importers, dtypes, chosen.get("shapes")));
  const head = make("tr", {}, make("th", {}, "Operator ", make("small", {}, chosen.has("opset") ? "opsets" : "")),
    ...dtypes.map((dtype) => make("th", { className: "dtype" }, make("span", {}, dtype))));
  const more = make("button", { type: "button", onclick: () => { showsAll = true; applyFilters(); } }, `Show all ${groups.length}`);
  document.getElementById("support").replaceChildren(
    make("div", { className: "scroll tall" }, make("table", { className: "map support" }, make("thead", {}, head), ...bodies)),
    ...(shown.length < groups.length ? [more] : []));
  showMatches(groups.length, all.length);
}

filters.addEventListener("filter", draw);
