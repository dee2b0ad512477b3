// Plays the animations, and reloads a live page without losing the reader's place.
for (const figure of document.querySelectorAll(".animation")) {
  const film = JSON.parse(figure.dataset.film);
  const [slider, button] = ["input", "button"].map((tag) => figure.querySelector(tag));
  const agents = [...figure.querySelector(".agents").children];
  let timer = null;
  let before = film.places[film.frames.at(-1).places];
  const show = (number) => {
    const frame = film.frames[number];
    const places = film.places[frame.places];
    slider.value = number;
    figure.style.setProperty("--at", `${frame.at}%`);
    figure.querySelector("figcaption").textContent = frame.caption;
    figure.querySelector(".edges").setAttribute("d", film.edges[frame.edges]);
    for (const attribute of Object.entries(film.paintings[frame.painting])) {
      figure.querySelector("image").setAttribute(...attribute);
    }
    agents.forEach((agent, row) => {
      // An agent who crosses the seam of a torus does not glide across the map.
      const jumps = [2 * row, 2 * row + 1].some((at) => Math.abs(places[at] - before[at]) > 500);
      agent.style.transition = jumps ? "none" : "";
      agent.style.display = frame.fills[row] < 0 ? "none" : "";
      agent.style.fill = film.colours[frame.fills[row]];
      agent.style.transform = `translate(${places[2 * row]}px, ${places[2 * row + 1]}px)`;
    });
    before = places;
  };
  const atEnd = () => +slider.value === film.frames.length - 1;
  const play = (playing) => {
    clearInterval(timer);
    const step = () => (atEnd() ? play(false) : show(+slider.value + 1));
    timer = playing ? setInterval(step, 1000 / film.fps) : null;
    button.textContent = playing ? "❚❚" : "▶";
    button.ariaLabel = playing ? "Pause" : "Play";
  };
  button.onclick = () => {
    if (!timer && atEnd()) show(0);
    play(!timer);
  };
  slider.oninput = () => (play(false), show(+slider.value));
}

const sections = [...document.querySelectorAll("details")];
const titleOf = (section) => section.querySelector("h2").textContent;
// The history's state outlives a reload, and is dropped once it has been used.
if (history.state?.sections) {
  const { sections: before, top } = history.state;
  history.replaceState(null, "");
  addEventListener("load", () => {
    const kept = sections.filter((section) => before[titleOf(section)]);
    for (const section of kept) {
      section.open = before[titleOf(section)].open;
      section.querySelector(".table")?.scrollTo(...before[titleOf(section)].table);
    }
    // Sections above may have grown, so go back to the same spot of the same section.
    const reading = kept.findLast((section) => before[titleOf(section)].top <= 0);
    const moved = reading && reading.getBoundingClientRect().top - before[titleOf(reading)].top;
    scrollTo(0, reading ? scrollY + moved : top);
    // At once, the browser would still put back its own idea of the place.
    setTimeout(() => (history.scrollRestoration = "auto"), 1000);
  });
}

const live = document.querySelector("#live");
if (live) {
  const seconds = Math.max(Date.now() / 1000 - live.dataset.written, 0);
  live.textContent = "This page follows the work by itself.";
  if (seconds > 120) {
    const minutes = Math.round(seconds / 60).toLocaleString("en");
    live.textContent = `No news for ${minutes} minutes: the work is in a long step, or was killed.`;
  }
  const placeIn = (section) => {
    const table = section.querySelector(".table");
    const top = section.getBoundingClientRect().top;
    return [titleOf(section), { open: section.open, top, table: [table?.scrollLeft, table?.scrollTop] }];
  };
  setInterval(() => {
    if (String(getSelection())) return; // A reload would drop what the reader is copying.
    history.scrollRestoration = "manual";
    history.replaceState({ sections: Object.fromEntries(sections.map(placeIn)), top: scrollY }, "");
    location.reload();
  }, 1000 * Math.min(Math.max(seconds / 10, 2), 60));
}
