// Sorts and filters a table, and draws it a page at a time: as cards where it would not fit.
koinesim.tableViews = new Map(); // The reader's choices outlive a table that is replaced.
koinesim.starters[".table"] = async (element) => {
  const { make, tableViews } = koinesim;
  const columns = JSON.parse(element.dataset.columns);
  const [shown, details] = [false, true].map((detail) => columns.filter((c) => c.detail === detail));
  const bytes = Uint8Array.from(atob(element.dataset.rows), (letter) => letter.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  const [data] = await new Response(stream).json();
  if (!shown.length) return;
  const all = [...data[0].keys()];
  const key = element.closest("details")?.querySelector("h2")?.textContent + element.dataset.columns;
  if (!tableViews.has(key)) tableViews.set(key, { by: -1, sign: 1, filter: "", first: 0, open: new Set() });
  const view = tableViews.get(key);
  const [scroll, body] = [".scroll", "tbody"].map((selector) => element.querySelector(selector));
  let rows = all;
  let size = 50;

  const text = (column, row) => {
    let value = data[column.place][row];
    if (value === null) return "–";
    if (column.float && isFinite(value)) value = String(Math.abs(value) < 1000 ? +(+value).toPrecision(4) : +value);
    return column.number && column.name !== "seed" && /^-?\d+$/.test(value) ? value.replace(/\B(?=(\d{3})+$)/g, ",") : value;
  };
  const content = (column, row) => {
    const path = data[column.link]?.[row];
    if (!path) return text(column, row);
    // Encoded, a path cannot name a scheme or a host.
    return make("a", { href: path.split(/\/+/).map(encodeURIComponent).join("/") }, text(column, row));
  };
  const drawRow = (row) => {
    const cells = shown.map((column) => {
      const className = column.number ? "number" : text(column, row).length > 22 ? "long" : "short";
      const cell = make("td", { className }, content(column, row));
      cell.dataset.name = column.name;
      return cell;
    });
    if (!details.length) return [make("tr", {}, ...cells)];
    const facts = details.filter((column) => data[column.place][row] !== null);
    const lines = facts.map((column) => make("div", {}, make("b", {}, column.name), ": ", content(column, row)));
    const more = make("tr", { className: "details" }, make("td", { colSpan: shown.length + 1 }, ...lines));
    const button = make("button", { hidden: !facts.length }, "details");
    const show = () => (button.ariaExpanded = !(more.hidden = !view.open.has(row)));
    button.onclick = () => (view.open.delete(row) || view.open.add(row), show());
    show();
    return [make("tr", {}, ...cells, make("td", {}, button)), more];
  };
  const draw = () => {
    view.first = size * Math.max(Math.floor(Math.min(view.first, rows.length - 1) / size), 0);
    const page = rows.slice(view.first, view.first + size);
    body.replaceChildren(...page.flatMap(drawRow));
    const [from, to, count] = [view.first + 1, view.first + page.length, rows.length].map((n) => n.toLocaleString("en"));
    place.textContent = page.length ? `Rows ${from} to ${to} of ${count}` : "No row matches";
    back.hidden = next.hidden = rows.length <= size;
    [back.ariaDisabled, next.ariaDisabled] = [!view.first, view.first + size >= rows.length];
  };

  // Each word must be in the row's text, unless it compares a column, as in seed=3 or success<0.5.
  const test = (word) => {
    const [, name, sign, wanted] = word.match(/^(.+?)(<=|>=|[<=>])(.+)$/) ?? [];
    const column = columns.find((one) => one.name.toLowerCase().replaceAll(" ", "_") === name);
    const has = (one, row) => text(one, row).toLowerCase().includes(word) || data[one.place][row]?.includes(word);
    if (!column) return (row) => columns.some((one) => has(one, row));
    if (!isNumeric(column)) return (row) => sign === "=" && text(column, row).toLowerCase() === wanted;
    const signOf = (row) => "<=>"[Math.sign(number(data[column.place][row]) - number(wanted)) + 1];
    return (row) => sign.includes(signOf(row));
  };
  const number = (value) => parseFloat(value?.replace("inf", "Infinity").replace(/,|at least/g, ""));
  // A column of text can hold numbers too, such as "9.5%" or "1,200 (900 to 1,500)".
  const isNumeric = (column) => column.number || data[column.place].every((value) => /^(–|(at least )?-?[\d,.]+%?( .*)?)$/.test(value ?? "–"));
  const choose = () => {
    const tests = view.filter.toLowerCase().split(/\s+/).filter(Boolean).map(test);
    rows = all.filter((row) => tests.every((passes) => passes(row)));
    const by = shown[view.by];
    if (by) {
      const numeric = isNumeric(by);
      const values = numeric ? data[by.place].map(number) : data[by.place];
      const blank = (row) => values[row] === null || Number.isNaN(values[row]);
      // Text that starts with a number, such as a mean with its interval, goes by that number.
      const lead = (text) => parseFloat(text.replaceAll(",", ""));
      const words = new Intl.Collator("en", { numeric: true }).compare;
      const compare = numeric ? (a, b) => (a > b) - (a < b) : (a, b) => lead(a) - lead(b) || words(a, b);
      rows.sort((a, b) => blank(a) - blank(b) || (blank(a) ? 0 : view.sign * compare(values[a], values[b])));
    }
    heads.forEach((head, at) => (head.ariaSort = at !== view.by ? null : view.sign > 0 ? "ascending" : "descending"));
    draw();
  };
  const change = (choices) => (Object.assign(view, { first: 0 }, choices), choose());

  const heads = [...element.querySelectorAll("th")];
  heads.forEach((head, by) => {
    const onclick = () => change({ by, sign: view.by === by ? -view.sign : 1 });
    const parts = head.textContent.split(/(?<=[._])/).flatMap((part) => [part, make("wbr")]);
    if (all.length > 1) head.replaceChildren(make("button", { onclick }, ...parts));
  });
  const filter = make("input", { type: "search", ariaLabel: "Filter the rows", value: view.filter });
  filter.placeholder = "Filter: words, or column>0.5";
  filter.oninput = () => change({ filter: filter.value });
  const place = make("span", { role: "status" });
  const turn = (name, step) => make("button", { onclick: () => ((view.first += step * size), draw()) }, name);
  const [back, next] = [turn("Previous", -1), turn("Next", 1)];
  element.querySelector(".more")?.remove();
  if (all.length > 10) element.prepend(make("div", { className: "tools" }, filter, place, back, next));
  choose();
  koinesim.onWidth(element, (width) => {
    element.classList.remove("cards", "tight");
    element.classList.toggle("tight", scroll.scrollWidth > width);
    const cards = width < 700 && scroll.scrollWidth > width;
    element.classList.toggle("cards", cards);
    element.classList.toggle("few", all.length < 4);
    size = cards && shown.length > 3 ? 10 : 50;
    draw();
  });
};
