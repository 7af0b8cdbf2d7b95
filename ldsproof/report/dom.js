// Building blocks of the page. Text only ever enters it as text nodes.

function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.flat().filter((child) => child !== null && child !== false && child !== ""));
  return node;
}

const faint = (text) => element("p", { className: "faint" }, text);
const grouped = (number) => number.toLocaleString("en-US");
const modulo = OPERATIONS.rem;

function tableOf(className, headings, rows) {
  const row = (tag, cells) => element("tr", {}, cells.map((cell) => element(tag, {}, cell)));
  return element("table", { className }, row("th", headings), rows.map((cells) => row("td", cells)));
}

function chooser(label, options, chosen, onChange) {
  const select = element("select", {}, options.map(([value, text]) => new Option(text, value, false, value === chosen)));
  select.onchange = () => onChange(Number(select.value));
  return element("label", {}, `${label} `, select);
}

// Neighbouring groups of four banks differ in lightness as well as in hue.
function bankColour(bank, banks) {
  const group = bank >> 2;
  return `hsl(${(group * 1440) / banks} 62% ${(group % 2 ? 72 : 86) - (bank % 4)}%)`;
}
