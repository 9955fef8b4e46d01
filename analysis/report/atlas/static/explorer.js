// Fills the explorer's table: each method's means over the chosen datasets, a study counting once.
"use strict";
{
  const table = document.getElementById("explorer");
  const element = (tag, properties) => Object.assign(document.createElement(tag), properties);
  const mean = (values) => {
    const present = values.filter((value) => value !== null);
    return present.length ? present.reduce((a, b) => a + b) / present.length : null;
  };
  const means = (rows) => SWEEP.columns.map((_, column) => mean(rows.map((row) => row[column])));
  const shown = (value, name) => value.toFixed(name.startsWith("rank_by") ? 2 : Math.abs(value) >= 100 ? 0 : 3);

  const heads = ["method", "family", "datasets", ...SWEEP.columns];
  table.tHead.rows[0].append(...heads.map((name) => element("th", { scope: "col", textContent: name })));

  function chosenDatasets(fields) {
    const matches = (dataset) => ["modality", "species", "tissue"].every((n) => !fields[n].value || dataset[n] === fields[n].value);
    const matching = new Set(SWEEP.datasets.filter(matches).map((dataset) => dataset.name));
    for (const option of fields.dataset.options) option.hidden = option.disabled = option.value !== "" && !matching.has(option.value);
    if (!matching.has(fields.dataset.value)) fields.dataset.value = "";
    const one = fields.dataset.value;
    return SWEEP.datasets.filter((dataset) => (one ? dataset.name === one : matching.has(dataset.name) && dataset.counted));
  }

  function methodRow(method, rows) {
    const studies = Map.groupBy(rows, (row) => SWEEP.datasets[row[0]].unit);
    const values = means([...studies.values()].map((own) => means(own.map((row) => row.slice(2)))));
    const row = element("tr", { className: method.family === "control" ? "control" : "" });
    row.appendChild(element("th", { scope: "row" })).append(element("a", { href: `methods/${method.page}.html`, textContent: method.name }));
    row.append(element("td", { className: "text", textContent: method.family }), element("td", { textContent: rows.length }));
    values.forEach((value, column) => {
      const cell = row.appendChild(element("td", { textContent: value === null ? "-" : shown(value, SWEEP.columns[column]) }));
      if (value !== null) cell.dataset.value = value;
    });
    const first = (prefix) => values.find((value, column) => value !== null && SWEEP.columns[column].startsWith(prefix));
    const score = first("score_by");
    return [score === undefined ? (first("rank_by") ?? Number.MAX_VALUE) : -score, row];
  }

  table.fill = (fields) => {
    const datasets = new Set(chosenDatasets(fields));
    const byMethod = Map.groupBy(SWEEP.rows.filter((row) => datasets.has(SWEEP.datasets[row[0]])), (row) => row[1]);
    const rows = [...byMethod].map(([method, own]) => methodRow(SWEEP.methods[method], own));
    table.tBodies[0].replaceChildren(...rows.sort(([a], [b]) => a - b).map(([, row]) => row));
    const scope = document.getElementById("scope");
    scope.textContent = `Means over ${datasets.size} dataset(s), a study counting once. Ranks are among all methods, whatever is shown. `;
    if (fields.dataset.value) scope.append(element("a", { href: `datasets/${[...datasets][0].page}.html`, textContent: "Open this dataset" }));
  };
}
