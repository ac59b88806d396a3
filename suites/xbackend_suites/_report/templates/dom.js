// Small builders. Text only ever enters the page as text nodes, never as markup.

const $ = (id) => document.getElementById(id);

/** h("td.cell", {title: "…"}, "text", node, [nodes]): the attributes are optional, empty children are skipped. */
function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElement(tag);
  node.classList.add(...classes.filter(Boolean));
  if (children[0]?.constructor === Object) {
    for (const [name, value] of Object.entries(children.shift())) {
      if (typeof value === "function") node.addEventListener(name, value);
      else if (value != null && value !== false) node.setAttribute(name, value);
    }
  }
  return fill(node, children);
}

function fill(node, ...children) {
  node.replaceChildren(...children.flat(Infinity).filter(Boolean));
  return node;
}

const numberFormat = new Intl.NumberFormat("en");
const number = (value) => numberFormat.format(value);
const counted = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
const slug = (text) => text.replaceAll(" ", "-");

function sized(node, property, value) {
  node.style[property] = value;
  return node;
}

const GLYPHS = {
  pass: "✓", differs: "≈", unsupported: "⊘", fail: "✕", error: "!", crash: "↯", timeout: "◷", "not run": "–",
  "not on device": "∅", serious: "✕", edge: "△", documented: "§", partial: "◐", "both wrong": "✕",
  "same bits": "=", agree: "≈", disagree: "≠", broke: "↓", fixed: "↑", changed: "↔",
};

/** A status in three ways at once: sign, word and colour. */
function badge(status, text = status, colour = status) {
  return h(`span.badge.${slug(colour)}`, h("span.glyph", { "aria-hidden": "true" }, GLYPHS[status]), text);
}

function countBadge(status, count, text = status) {
  const node = badge(status, `${number(count)} ${text}`);
  node.classList.toggle("zero", !count);
  return node;
}

function table(label, head, rows, kind = "") {
  const body = h(`table.${kind}`, { "aria-label": label }, h("thead", h("tr", head)), h("tbody", rows));
  const markEnd = () => frame.classList.toggle("at-end", scroller.scrollLeft + scroller.clientWidth >= scroller.scrollWidth - 2);
  const scroller = h("div.scroll", { scroll: markEnd }, body);
  const frame = h("div.frame", h("p.cue", "Scroll sideways for more columns →"), scroller);
  const markWidth = () => frame.classList.toggle("wide", body.offsetWidth > frame.offsetWidth);
  new ResizeObserver(() => requestAnimationFrame(markWidth)).observe(body);
  return frame;
}

/** CSS can't pin a header to the window from inside a box that scrolls sideways. */
function pinWideHeaders() {
  for (const grid of document.querySelectorAll("#view table")) {
    const { top, height } = grid.getBoundingClientRect();
    const offset = Math.max(0, Math.min(-top, height - grid.tHead.offsetHeight));
    grid.tHead.style.translate = grid.closest(".wide") ? `0 ${offset}px` : "";
  }
}

const columnHeader = (...children) => h("th", { scope: "col" }, children);
const rowHeader = (...children) => h("th", { scope: "row" }, children);

/** `options` are [value, text] pairs. */
function select(label, options, value, onChange) {
  const control = h("select", { id: `pick-${slug(label)}`, change: () => onChange(control.value) });
  fill(control, options.map(([key, text]) => h("option", { value: key }, text))).value = value;
  return h("label", h("span", label), control);
}

/** A list that builds its items a page at a time: a cell may hold thousands of cases. */
function paged(items, build, size = 50) {
  const list = h("ul.items");
  const more = h("button.more", { type: "button", click: () => addPage()?.querySelector("a, summary")?.focus() });
  function addPage() {
    const page = items.slice(list.children.length, list.children.length + (list.children.length ? 50 : size)).map(build);
    list.append(...page);
    const left = items.length - list.children.length;
    more.textContent = `Show more (${number(left)} left)`;
    more.hidden = !left;
    return page[0];
  }
  addPage();
  return [list, more];
}

/** A disclosure whose content is built when it is first opened. */
function lazyDetails(summary, build, open = false) {
  const details = h("details", h("summary", summary));
  const load = () => details.children.length === 1 && details.append(h("div.content", build()));
  details.addEventListener("toggle", load);
  if (open) load();
  details.open = open;
  return details;
}

function groupBy(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (groups.has(key)) groups.get(key).push(item);
    else groups.set(key, [item]);
  }
  return groups;
}
