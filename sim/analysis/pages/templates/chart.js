// Draws a chart at the page's width, and tells the value nearest to the pointer or the finger.
koinesim.starters[".vega"] = (element) => {
  const ERRORS_ONLY = 1; // Vega warns of a chart that has no values yet.
  const spec = JSON.parse(element.dataset.spec);
  const { left, top, right } = spec.padding;
  const [canvas, dot, tip] = ["", "dot", "tip"].map((className) => koinesim.make("div", { className }));
  const hide = () => (dot.hidden = tip.hidden = true);
  let drawn, view;
  hide();
  element.append(canvas, dot, tip);
  koinesim.onWidth(element, async (whole) => {
    const width = whole - left - right;
    const renderer = spec.layer[0].mark?.type === "rect" ? "canvas" : "svg"; // Cells can be many.
    const options = { mode: "vega-lite", renderer, actions: false, tooltip: () => {}, hover: false };
    drawn ??= vegaEmbed(canvas, { ...spec, width }, { ...options, defaultStyle: false, logLevel: ERRORS_ONLY });
    ({ view } = await drawn);
    view.width(width).runAsync();
    hide();
  });
  const marks = (item) => (item.tooltip ? [item] : (item.items ?? []).flatMap(marks));
  const point = (event) => {
    if (!view) return;
    const box = element.getBoundingClientRect();
    const places = marks(view.scenegraph().root).map((mark) => {
      const [x, y] = [left + mark.x + (mark.width ?? 0) / 2, top + mark.y + (mark.height ?? 0) / 2];
      const distance = Math.hypot(box.left + x - event.clientX, box.top + y - event.clientY);
      return { x, y, distance, text: mark.tooltip };
    });
    const nearest = places.reduce((a, b) => (b.distance < a.distance ? b : a), { distance: Infinity });
    if (!nearest.text) return;
    dot.hidden = tip.hidden = false;
    tip.textContent = nearest.text;
    dot.style.translate = `${nearest.x}px ${nearest.y}px`;
    const x = Math.max(Math.min(nearest.x - tip.offsetWidth / 2, box.width - tip.offsetWidth), 0);
    tip.style.translate = `${x}px ${nearest.y - tip.offsetHeight - 10}px`;
  };
  element.onpointermove = element.onpointerdown = point;
  // A finger leaves as it lifts, so its value stays until the next touch.
  element.onpointerleave = (event) => event.pointerType === "touch" || hide();
  element.onpointercancel = hide;
};
addEventListener("pointerdown", () => {
  for (const shown of document.querySelectorAll(".vega > .tip, .vega > .dot")) shown.hidden = true;
}, true);
