// Plays the animations.
koinesim.starters[".animation"] = (figure) => {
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
};
