"use strict";
// Every page reads whole without this. It adds the reader's clock, chart readings, and sorting and filtering.
const all = (selector, within = document) => [...within.querySelectorAll(selector)];

function showIfStale() {
  const late = all("[data-stale-at]").filter((each) => Date.now() > Date.parse(each.dataset.staleAt));
  for (const each of late) each.hidden = false;
  document.body.classList.toggle("is-stale", late.length > 0);
}

function openLinkedDecision() {
  const target = document.getElementById(location.hash.slice(1));
  if (target instanceof HTMLDetailsElement) target.open = true;
}

function followPointer(figure) {
  const { places, days, readings } = JSON.parse(figure.dataset.chart);
  const [plot, cursor, day] = [".plot", ".cursor", ".day"].map((each) => figure.querySelector(each));
  const values = all(".legend b", figure);
  const show = (index) => {
    const at = index ?? places.length - 1;
    cursor.classList.toggle("on", index !== null);
    for (const end of ["x1", "x2"]) cursor.setAttribute(end, `${places[at]}%`);
    day.textContent = days[at];
    values.forEach((value, line) => (value.textContent = (index === null ? readings[line].at(-1) : readings[line][at]) ?? "–"));
  };
  plot.addEventListener("pointermove", (event) => {
    const box = plot.getBoundingClientRect();
    const gaps = places.map((place) => Math.abs(place - (100 * (event.clientX - box.left)) / box.width));
    show(gaps.indexOf(Math.min(...gaps)));
  });
  plot.addEventListener("pointerleave", () => show(null));
}

function sortAndFilter(table) {
  const [search, result, count, more] = ["search", "result", "count", "more"].map((id) => document.getElementById(id));
  const body = table.tBodies[0];
  const rows = [...body.rows];
  const texts = new Map(rows.map((row) => [row, [...row.cells].map((cell) => cell.textContent).join(" ").toLowerCase()]));
  let most = 50;
  const show = () => {
    const words = search.value.toLowerCase().split(/\s+/);
    const matches = (row) =>
      words.every((word) => texts.get(row).includes(word)) && [row.dataset.result, ""].includes(result.value);
    const found = rows.filter(matches);
    body.replaceChildren(...found.slice(0, most));
    count.textContent = `Showing ${body.rows.length.toLocaleString("en")} of ${found.length.toLocaleString("en")}`;
    more.hidden = found.length <= most;
  };
  const headers = all("thead th", table);
  headers.forEach((header, column) =>
    header.querySelector("button").addEventListener("click", () => {
      const sign = header.getAttribute("aria-sort") === "ascending" ? -1 : 1;
      const isNumber = header.classList.contains("n");
      const key = ({ cells }) => (isNumber ? Number(cells[column].dataset.value) : cells[column].textContent);
      rows.sort((a, b) => sign * (isNumber ? key(a) - key(b) : key(a).localeCompare(key(b))));
      for (const each of headers) each.removeAttribute("aria-sort");
      header.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
      show();
    }),
  );
  for (const control of [search, result]) control.addEventListener("input", show);
  more.addEventListener("click", () => {
    most = Infinity;
    show();
  });
  show();
}

showIfStale();
setInterval(showIfStale, 60_000);
openLinkedDecision();
addEventListener("hashchange", openLinkedDecision);
all("[data-chart]").forEach(followPointer);
all("table.sortable").forEach(sortAndFilter);
