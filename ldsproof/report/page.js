// The table of layouts, and the way from it to each layout's page and back.

const overview = document.getElementById("overview");
const detail = document.getElementById("detail");
const tableBody = document.querySelector("#layouts tbody");
const rows = [...tableBody.rows];
const parts = document.getElementById("parts").textContent.split("\n");
const part = (number) => JSON.parse(parts[number]);
let tableScroll = 0;

function sortBy(heading) {
  const sign = heading.ariaSort === "ascending" ? -1 : 1;
  for (const other of heading.parentNode.cells) other.ariaSort = null;
  heading.ariaSort = sign > 0 ? "ascending" : "descending";
  const { compare } = new Intl.Collator("en", { numeric: true });
  const keyed = rows.map((row) => [row.cells[heading.cellIndex].dataset.key ?? row.cells[heading.cellIndex].textContent, row]);
  keyed.sort(([a], [b]) => sign * compare(a, b));
  tableBody.replaceChildren();
  for (const [, row] of keyed) tableBody.append(row);
}

function filterBy(text) {
  const words = text.toLowerCase().split(/\s+/);
  for (const row of rows) row.hidden = !words.every((word) => row.textContent.toLowerCase().includes(word));
}

function openLayout(row) {
  const outcome = part(row.dataset.part);
  document.title = `${row.cells[0].textContent} · ldsproof`;
  detail.replaceChildren(
    rows.length > 1 ? element("p", {}, element("a", { href: "#" }, "← All layouts")) : "",
    element("h1", {}, row.cells[1].firstChild.cloneNode(true), " ", row.cells[0].textContent),
  );
  if (outcome.drawing) new LayoutView(detail, outcome, outcome.obligations.map(part), outcome.drawing.tensors.map(part));
  else detail.append(element("p", {}, outcome.reason));
  detail.append(...outcome.notes.map((note) => faint(`Note: ${note}`)));
}

function route() {
  const row = rows.length === 1 ? rows[0] : document.getElementById(`layout-${location.hash.slice(1)}`);
  if (!overview.hidden) tableScroll = window.scrollY;
  overview.hidden = Boolean(row);
  detail.hidden = !row;
  if (row) openLayout(row);
  window.scrollTo(0, row ? 0 : tableScroll);
}

for (const heading of document.querySelectorAll("#layouts th")) heading.onclick = () => sortBy(heading);
document.getElementById("filter").oninput = (event) => filterBy(event.target.value);
window.onhashchange = route;
route();
