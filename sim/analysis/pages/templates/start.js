// Brings a part of a page to life. It can be called again after content was replaced.
const koinesim = {
  starters: {}, // For each selector, the function that starts such an element.
  started: new WeakSet(),
  start(root) {
    const starts = [];
    for (const [selector, starter] of Object.entries(this.starters)) {
      for (const element of [root, ...root.querySelectorAll(selector)]) {
        if (!element.matches(selector) || this.started.has(element)) continue;
        this.started.add(element);
        starts.push(starter(element));
      }
    }
    return Promise.all(starts);
  },
  // Makes an element. Children that are strings stay text.
  make(tag, properties, ...children) {
    const element = Object.assign(document.createElement(tag), properties);
    element.append(...children);
    return element;
  },
  // Calls back with each new width of an element that is shown.
  onWidth(element, callback) {
    let width = 0;
    new ResizeObserver(() => {
      if (element.clientWidth && element.clientWidth !== width) callback((width = element.clientWidth));
    }).observe(element);
  },
};
window.koinesim = koinesim;
// By then the chart library, which is a module, has run.
addEventListener("DOMContentLoaded", () => koinesim.start(document.body));
// In a notebook's cell, the frame takes the height of its page.
if (window.frameElement) {
  const fit = () => (frameElement.style.height = `${document.documentElement.offsetHeight + 2}px`);
  new ResizeObserver(fit).observe(document.documentElement);
}
