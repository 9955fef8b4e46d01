// Sorting for every table; and for one with a form, search, filters and CSV, all kept in the address.
"use strict";

function valueOf(cell) {
  const text = cell.dataset.value ?? cell.textContent.trim();
  if (cell.tagName === "TH" || cell.classList.contains("text")) return text;
  const number = parseFloat(text);
  return Number.isNaN(number) ? null : number;
}

function sortRows(table, name, descending) {
  const heads = [...table.tHead.rows[0].cells];
  const column = heads.findIndex((head) => head.textContent === name);
  heads.forEach((head) => head.removeAttribute("aria-sort"));
  if (column < 0) return;
  heads[column].setAttribute("aria-sort", descending ? "descending" : "ascending");
  const rows = [...table.tBodies[0].rows].map((row) => [valueOf(row.cells[column]), row]);
  rows.sort(([a], [b]) => {
    if (a === null || b === null) return (a === null) - (b === null); // Missing values go last either way.
    return (typeof a === "string" ? a.localeCompare(b, "en", { numeric: true }) : a - b) * (descending ? -1 : 1);
  });
  table.tBodies[0].append(...rows.map(([, row]) => row));
}

function csvOf(table) {
  const field = (value) => {
    if (typeof value !== "string") return value ?? "";
    // A spreadsheet would run text that starts like a formula.
    return `"${value.replace(/^[=+\-@\t\r]/, "'$&").replaceAll('"', '""')}"`;
  };
  const rows = [...table.rows].filter((row) => !row.hidden);
  return rows.map((row) => [...row.cells].map((cell) => field(valueOf(cell))).join(",") + "\n").join("");
}

function download(table) {
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([csvOf(table)], { type: "text/csv" }));
  link.download = `${table.id}.csv`;
  link.click();
}

function filterRows(table, form) {
  const names = [...table.tHead.rows[0].cells].map((head) => head.textContent);
  const words = form.elements.q.value.toLowerCase().split(/\s+/);
  const filters = [...form.querySelectorAll("select")].filter((select) => select.value && names.includes(select.name));
  const rows = [...table.tBodies[0].rows];
  for (const row of rows) {
    const text = [...row.querySelectorAll("th, .text")].map((cell) => cell.textContent.toLowerCase()).join(" ");
    const chosen = filters.every((select) => row.cells[names.indexOf(select.name)].textContent === select.value);
    row.hidden = !(chosen && words.every((word) => text.includes(word)));
  }
  form.querySelector("output").value = `${rows.filter((row) => !row.hidden).length} of ${rows.length} rows`;
}

function enhance(table) {
  const form = table.id && document.querySelector(`form[data-table="${table.id}"]`);
  const fields = form ? [...form.querySelectorAll("select, input")] : [];
  let sort = "";

  function show() {
    if (form) {
      table.fill?.(form.elements);
      filterRows(table, form);
    }
    sortRows(table, sort.replace(/^-/, ""), sort.startsWith("-"));
  }
  function remember() {
    const view = [...fields.map((field) => [field.name, field.value]), ["sort", sort]].filter(([, value]) => value);
    if (form) history.replaceState(null, "", `#${new URLSearchParams(view)}`);
  }
  function recall() {
    if (location.hash === "#main") return;
    const view = new URLSearchParams(location.hash.slice(1));
    for (const field of fields) {
      field.value = view.get(field.name) ?? "";
      if (field.selectedIndex < 0) field.selectedIndex = 0;
    }
    sort = view.get("sort") ?? "";
  }

  for (const head of table.tHead.rows[0].cells) {
    const button = document.createElement("button");
    button.append(...head.childNodes);
    head.append(button);
    button.onclick = () => {
      sort = sort === head.textContent ? `-${sort}` : head.textContent;
      show();
      remember();
    };
  }
  if (form) {
    form.onsubmit = (event) => event.preventDefault();
    form.oninput = () => (show(), remember());
    form.querySelector(".download").onclick = () => download(table);
    addEventListener("hashchange", () => (recall(), show()));
    recall();
    show();
  }
}

document.querySelectorAll("table").forEach(enhance);
