// Keeps an open report right. A page without a server cannot fetch, so it runs the news as a
// script, and has a hidden copy of itself hand over newer sections. This runs before any figure is
// drawn, and so knows each part as it was written.
(() => {
  const [NEWS, COPY, SILENT_SECONDS] = ["report.news.js", "#hand-over", 6];
  const byId = (id) => document.getElementById(id);
  const sectionsOf = (root) => [...root.querySelectorAll(":scope > details")];
  const home = byId("news").parentElement;
  if (location.hash === COPY && parent !== window) {
    const copy = { html: home.innerHTML, title: document.title };
    parent.postMessage(copy, location.protocol === "file:" ? "*" : "/");
    return window.stop();
  }

  const written = new WeakMap();
  const remember = (sections) => {
    for (const section of sections) for (const part of section.children) written.set(part, part.outerHTML);
    return sections;
  };
  const isSelected = (part) => {
    const range = getSelection().rangeCount && getSelection().getRangeAt(0).cloneRange();
    if (!range || !range.intersectsNode(part)) return false;
    // A triple click reaches into the next part, but selects none of its text.
    if (!part.contains(range.startContainer)) range.setStartBefore(part);
    if (!part.contains(range.endContainer)) range.setEndAfter(part);
    return String(range).trim() !== "";
  };
  const controls = (part) => [part, ...part.querySelectorAll("a, button, input, select, summary, [tabindex]")];
  let held = false;
  // Whether a part may change. One with selected text waits.
  const isFree = (part) => !isSelected(part) || !(held = true);

  // Puts a new part in an old one's place, and returns what gives it the old one's scrolling and focus.
  const replace = (old, part) => {
    const focus = controls(old).indexOf(document.activeElement);
    const boxes = (one) => [one, ...one.querySelectorAll(".scroll")];
    const scrolled = boxes(old).map((box) => [box.scrollLeft, box.scrollTop]);
    const { selectionStart, selectionEnd } = document.activeElement;
    old.replaceWith(part);
    return () => {
      boxes(part).forEach((box, place) => scrolled[place] && box.scrollTo(...scrolled[place]));
      if (focus < 0 || document.activeElement !== document.body) return;
      (controls(part)[focus] ?? controls(part).at(-1)).focus({ preventScroll: true });
      if (selectionStart) document.activeElement.setSelectionRange?.(selectionStart, selectionEnd);
    };
  };

  // Makes `olds` into `news`, matched by key and order. Those in order stay where they are.
  const merge = (olds, news, keyOf, last, update) => {
    for (const fresh of news) {
      const place = olds.findIndex((old) => keyOf(old) === keyOf(fresh));
      const [old] = place < 0 ? [] : olds.splice(place, 1);
      const now = old ? update(old, fresh) : fresh;
      const inOrder = old && last.compareDocumentPosition(now) & Node.DOCUMENT_POSITION_FOLLOWING;
      if (!inOrder && isFree(now)) last.after(now);
      last = now;
    }
    for (const old of olds) if (isFree(old)) old.remove();
  };

  const takeIn = (copy) => {
    const page = Object.assign(document.createElement("template"), { innerHTML: copy.html }).content;
    const sections = remember([...page.children].filter((part) => part.matches("details")));
    const reading = sectionsOf(home).findLast((section) => section.getBoundingClientRect().top <= 0);
    const [top, restores, focused] = [reading?.getBoundingClientRect().top, [], document.activeElement];
    const updatePart = (old, part) => {
      if (written.get(old) === written.get(part) || !isFree(old)) return old;
      restores.push(replace(old, part));
      return part;
    };
    const updateSection = (old, section) => {
      const [[summary, ...parts], [, ...fresh]] = [old.children, section.children];
      merge(parts, fresh, (part) => part.tagName + (part.classList[0] ?? ""), summary, updatePart);
      return old;
    };
    const titleOf = (section) => section.querySelector("h2").textContent;
    merge(sectionsOf(home), sections, titleOf, byId("held"), updateSection);
    say(document.querySelector("h1"), (document.title = copy.title));
    if (document.activeElement !== focused) focused.focus({ preventScroll: true });
    // A table draws its rows once it knows its width, which is after the next frame.
    const restoreAll = () => requestAnimationFrame(() => setTimeout(() => restores.forEach((one) => one())));
    koinesim.start(home).then(restoreAll);
    if (reading?.isConnected) scrollBy(0, reading.getBoundingClientRect().top - top);
  };

  const say = (element, text) => {
    if (element.textContent !== text && (!element.textContent || isFree(element))) element.textContent = text;
    element.hidden = !element.textContent;
  };
  const bar = document.querySelector("#news progress") ?? document.createElement("progress");
  bar.ariaLabel = "Progress";
  byId("state").after(bar);

  let [news, heard, misses] = [null, 0, 0];
  let [shown, waiting, frame] = [+byId("news").dataset.page, null, null];
  const show = () => {
    held = false;
    if (waiting) takeIn(waiting);
    if (!held) waiting = null;
    const silent = news.working && Date.now() / 1000 - heard > SILENT_SECONDS;
    const gone = misses > SILENT_SECONDS;
    const when = new Date(1000 * news.time).toLocaleString();
    const text = gone ? "This page may be out of date: its folder has moved, or went on without a report."
      : silent ? `No news since ${when}. The work was killed, or its machine is stalled or out of reach.`
      : news.text || (frame ? "The work has ended. Loading its page." : "");
    // The sections are costly to write, so they can be well behind the news.
    const lag = news.working ? ` What follows is as of ${new Date(1000 * shown).toLocaleTimeString()}.` : "";
    const advises = !gone && (silent || !news.working);
    say(byId("state"), text);
    say(byId("advice"), advises ? news.advice : "");
    say(byId("command"), advises ? news.command : "");
    say(byId("heard"), silent || !text ? "" : `Last news: ${when}.${lag}`);
    bar.style.display = news.fraction === null ? "none" : "";
    bar.value = news.fraction ?? 0;
    byId("news").hidden = !text && !isSelected(byId("news"));
    byId("held").hidden = !held;
  };

  const load = (tag, settings) => {
    const element = Object.assign(document.createElement(tag), settings);
    element.style.cssText = "position: fixed; width: 0; height: 0; visibility: hidden";
    return document.body.appendChild(element);
  };
  const found = (tag, settings) => new Promise((resolve) => {
    const end = (event) => (event.target.remove(), resolve(event.type === "load"));
    load(tag, { ...settings, onload: end, onerror: end });
  });
  window.koinesimNews = (latest) => {
    // The two machines' clocks may differ, so only the first news are dated by the writer's.
    if (latest.time !== news?.time) heard = Math.min(news ? Infinity : latest.time, Date.now() / 1000);
    news = latest;
    if (news.page <= shown || Date.now() - frame?.asked < 10_000) return;
    frame?.remove();
    frame = load("iframe", { src: `report.html?${news.page}${COPY}`, asked: Date.now(), page: news.page });
  };
  addEventListener("message", ({ source, data }) => {
    if (!frame || source !== frame.contentWindow) return;
    frame.remove();
    [frame, shown, waiting] = [null, frame.page, data];
    show();
  });
  const listen = async () => {
    // A missing object, unlike a missing script, is no error in the browser's console.
    const isThere = (news && !misses) || (await found("object", { data: NEWS, type: "text/plain" }));
    misses = isThere && (await found("script", { src: `${NEWS}?${Date.now()}` })) ? 0 : misses + 1;
    if (news) show();
    else if (!byId("news").hidden) say(byId("heard"), "This copy cannot follow the work, and may be out of date.");
    if (news || !byId("news").hidden) setTimeout(listen, 1000);
  };
  // A copy that is kept under another name stays as it is.
  if (/\/(report\.html)?$/.test(location.pathname)) addEventListener("load", listen);
  remember(sectionsOf(home));
})();
