"use strict";
// Every page is readable without this script, which adds staleness warnings, chart readings, search, sorting and
// filtering.
const all = (selector, within = document) => [...within.querySelectorAll(selector)];

function showIfStale() {
  const late = all("[data-stale-at]").filter((each) => Date.now() > Date.parse(each.dataset.staleAt));
  for (const each of late) each.hidden = false;
  document.body.classList.toggle("is-stale", late.length > 0);
  for (const each of all("[data-ends-at]")) each.hidden = Date.now() > Date.parse(each.dataset.endsAt);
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
  const follow = (event) => {
    const box = plot.getBoundingClientRect();
    const gaps = places.map((place) => Math.abs(place - (100 * (event.clientX - box.left)) / box.width));
    show(gaps.indexOf(Math.min(...gaps)));
  };
  for (const name of ["pointerdown", "pointermove"]) plot.addEventListener(name, follow);
  // A touch fires pointerleave as soon as the finger lifts, so only a mouse clears the reading.
  plot.addEventListener("pointerleave", (event) => event.pointerType === "mouse" && show(null));
}

// A name in the legend picks out its line, and fades the others.
function pickLines(figure) {
  const buttons = all(".legend button", figure);
  const paths = all(".plot path", figure).reverse();
  const toggle = (line) => {
    buttons[line].setAttribute("aria-pressed", paths[line].classList.toggle("chosen"));
    figure.classList.toggle("has-chosen", paths.some((path) => path.classList.contains("chosen")));
  };
  buttons.forEach((button, line) => button.addEventListener("click", () => toggle(line)));
}

function showTotals(rows) {
  const profits = rows.map((row) => Number(row.dataset.profit));
  const sum = profits.reduce((total, each) => total + Math.round(100 * each), 0) / 100;
  const totals = { count: rows.length, won: profits.filter((each) => each > 0).length, profit: sum, mean: sum / (rows.length || 1) };
  for (const cell of all("[data-total]")) {
    const value = totals[cell.dataset.total];
    const isMoney = ["profit", "mean"].includes(cell.dataset.total);
    const sign = isMoney ? `${value < 0 ? "−" : "+"}${cell.closest("dl").dataset.currency}` : "";
    const places = isMoney ? 2 : 0;
    cell.textContent = sign + Math.abs(value).toLocaleString("en-US", { minimumFractionDigits: places, maximumFractionDigits: places });
    if (isMoney) cell.className = value > 0 ? "up" : value < 0 ? "down" : "";
  }
}

// A column of settings can mix numbers such as 0.25, -3 and 8% with words such as "off".
function compareTexts(a, b) {
  const [first, second] = [a, b].map((text) => Number(text.replace(/%$/, "")));
  return first - second || a.localeCompare(b, "en", { numeric: true });
}

// The filters and the sort order are kept in the URL's fragment, so that Back, a reload and a link keep them.
function sortAndFilter(table) {
  const [count, more] = ["count", "more"].map((id) => document.getElementById(id));
  const [body, controls, headers] = [table.tBodies[0], all(".filters [name]"), all("thead th", table)];
  const rows = [...body.rows];
  const symbols = new Set(rows.map((row) => row.dataset.symbol?.toLowerCase()));
  // Only the words that the box's placeholder names are searched, so a year cannot match a trade by the day it opened.
  const texts = new Map(rows.map((row) => [row, ` ${row.dataset.symbol} ${row.dataset.words}`.toLowerCase()]));
  const state = () => new URLSearchParams(location.hash.slice(1));
  // A word that is a symbol means that symbol alone: V is Visa, and not every row with a v in it.
  const hasWord = (row, word) => (symbols.has(word) ? row.dataset.symbol.toLowerCase() === word : texts.get(row).includes(` ${word}`));
  const passes = (row, { name, value }) =>
    name === "q" ? value.toLowerCase().split(/\s+/).every((word) => hasWord(row, word)) : !value || row.dataset[name].split("|").includes(value);
  const sort = (found, order) => {
    const [column, sign] = [Math.abs(order) - 1, Math.sign(order)];
    if (!headers[column]) return;
    const isNumber = headers[column].classList.contains("n");
    const key = ({ cells }) => (isNumber ? Number(cells[column].dataset.value) : cells[column].textContent);
    found.sort((a, b) => sign * (isNumber ? key(a) - key(b) : compareTexts(key(a), key(b))));
    for (const each of headers) each.removeAttribute("aria-sort");
    headers[column].setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
  };
  const show = () => {
    const asked = state();
    for (const each of controls) if (each.value !== (asked.get(each.name) ?? "")) each.value = asked.get(each.name) ?? "";
    const found = rows.filter((row) => controls.every((each) => passes(row, each)));
    // The header's search opens only the very symbol that was typed, and prefers the profile that was being read.
    const exact = found.filter((row) => asked.has("from") && row.dataset.symbol.toLowerCase() === asked.get("q")?.toLowerCase());
    const wanted = exact.length === 1 ? exact[0] : exact.find((row) => row.dataset.profile === asked.get("from"));
    if (wanted) return location.replace(wanted.querySelector("a").href);
    sort(found, Number(asked.get("sort")));
    body.replaceChildren(...found.slice(0, asked.has("all") ? Infinity : 50));
    count.textContent = found.length ? `Showing ${body.rows.length.toLocaleString("en")} of ${found.length.toLocaleString("en")}` : "Nothing matches.";
    more.hidden = found.length === body.rows.length;
    showTotals(found);
  };
  const change = (name, value) => {
    const asked = state();
    asked.delete("from");
    value ? asked.set(name, value) : asked.delete(name);
    history.replaceState(null, "", `#${asked}`);
    show();
  };
  headers.forEach((header, column) =>
    header.querySelector("button").addEventListener("click", () => change("sort", (header.getAttribute("aria-sort") === "ascending" ? -1 : 1) * (column + 1))),
  );
  for (const each of controls) each.addEventListener("input", () => change(each.name, each.value));
  more.addEventListener("click", () => change("all", 1));
  for (const name of ["pageshow", "hashchange"]) addEventListener(name, show);
  show();
}

function findSymbol({ key, target }) {
  if (key === "Enter") location.href = `${target.dataset.page}#${new URLSearchParams({ q: target.value.trim(), from: target.dataset.profile })}`;
}

function copyLine({ target }) {
  const line = target.previousElementSibling;
  getSelection().selectAllChildren(line);
  navigator.clipboard?.writeText(line.textContent).then(() => (target.textContent = "Copied"), () => {});
}

showIfStale();
setInterval(showIfStale, 60_000);
openLinkedDecision();
addEventListener("hashchange", openLinkedDecision);
all("[data-chart]").forEach(followPointer);
all("[data-chart]").forEach(pickLines);
all("table.sortable").forEach(sortAndFilter);
document.getElementById("find")?.addEventListener("keydown", findSymbol);
for (const button of all(".copy button")) button.addEventListener("click", copyLine);
