// Plays the animations.
koinesim.starters[".animation"] = (figure) => {
  const film = JSON.parse(figure.dataset.film);
  const frames = [];
  for (const changes of film.changes) frames.push({ ...frames.at(-1), ...changes });
  const [slider, button] = ["input", "button"].map((tag) => figure.querySelector(tag));
  const agents = [...figure.querySelector(".agents").children];
  let timer = null;
  let before = frames.at(-1).places;
  const show = (number) => {
    const frame = frames[number];
    const { places } = frame;
    slider.value = number;
    figure.style.setProperty("--at", `${frame.at}%`);
    figure.querySelector("figcaption").textContent = frame.caption;
    figure.querySelector(".edges").setAttribute("d", frame.edges);
    for (const attribute of Object.entries(frame.painting)) {
      figure.querySelector("image").setAttribute(...attribute);
    }
    agents.forEach((agent, row) => {
      // An agent who crosses the seam of a torus does not glide across the map.
      const jumps = places[row].some((now, axis) => Math.abs(now - before[row][axis]) > 500);
      agent.style.transition = jumps ? "none" : "";
      agent.style.display = frame.fills[row] < 0 ? "none" : "";
      agent.style.fill = film.colours[frame.fills[row]];
      agent.style.transform = `translate(${places[row].join("px, ")}px)`;
    });
    before = places;
  };
  const atEnd = () => +slider.value === frames.length - 1;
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
