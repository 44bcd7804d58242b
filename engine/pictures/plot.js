// The plot of any two scores. Its data come from sample.py, with each place in hundredths of its axis.

function pairOf(cell) {
  return [cell.closest("table").tFoot.rows[0].cells[cell.cellIndex], cell.parentElement.cells[0]].map(heading => heading.textContent);
}

function explore(section) {
  const { columns, points, sampled } = JSON.parse(section.querySelector("script").textContent);
  const find = selector => section.querySelector(selector);
  const [menus, svg, card] = [[find("#across"), find("#up")], find(".scatter svg"), find(".card")];
  const marker = shape("circle", { class: "chosen page-only", r: 7 });
  const inset = place => 1.5 + 0.97 * place; // so that no dot lies on an axis
  let across, up, plotted, chosen;
  const at = k => ({ cx: `${inset(across.places[k])}%`, cy: `${100 - inset(up.places[k])}%` });

  function draw() {
    [across, up] = menus.map(menu => columns[menu.selectedIndex]);
    plotted = [...points.keys()].filter(k => across.places[k] !== null && up.places[k] !== null);
    const r = plotted.length > 300 ? 2.6 : 3.6;
    const dot = k => shape("circle", { class: `g${points[k].group} ${k < sampled ? "" : "ring"}`, r, ...at(k) });
    svg.replaceChildren(...plotted.map(dot));
    label(find(".axis"), across, "left");
    label(find(".side"), up, "bottom");
    find(".side").style.width = `${Math.max(...up.ticks.map(([, text]) => text.length)) + 2}ch`;
    [find(".caption").textContent, find(".upright").textContent] = [across.name, up.name];
    find("[data-figure]").dataset.figure = `${up.name} against ${across.name}`;

    const beyond = plotted.filter(k => [across, up].some(({ places }) => places[k] < 0 || places[k] > 100)).length;
    const lacking = points.length - plotted.length;
    find(".remark").textContent =
      (beyond ? `Off the scale, and drawn at its edge: ${beyond}. ` : "") + (lacking ? `Not drawn, for want of a value: ${lacking}.` : "");
    choose(plotted.includes(chosen) ? chosen : plotted[0]);
  }

  function label(axis, column, side) {
    axis.replaceChildren(...column.ticks.flatMap(([place, text]) => {
      const [mark, number] = [element("i"), element("span", { textContent: text })];
      mark.style[side] = number.style[side] = `${inset(place)}%`;
      if (side === "left") number.style.translate = place > 97 ? "-100%" : "-50%";
      return [mark, number];
    }));
  }

  function choose(k) {
    chosen = k;
    card.replaceChildren();
    if (k === undefined) return;
    for (const [name, value] of Object.entries(at(k))) marker.setAttribute(name, value);
    svg.append(marker);
    const point = points[k], facts = element("div");
    const src = point.url || document.querySelector(`[data-point="${k}"] img`)?.src;
    if (src) card.append(element("img", { src, alt: "" }));
    if (point.absent) card.append(element("div", { className: "absent", textContent: "no image" }));
    facts.append(find(`.legend .g${point.group}`)?.cloneNode(true) ?? "");
    for (const { name, texts } of new Set([across, up])) {
      facts.appendChild(element("p", { textContent: `${name} ` })).append(element("b", { textContent: texts[k] }));
    }
    facts.append(element("p", { className: "faint", textContent: point.path }));
    card.append(facts);
  }

  function chooseNearest(event) {
    const box = svg.getBoundingClientRect();
    const distance = k => Math.hypot(
      box.left + (inset(across.places[k]) * box.width) / 100 - event.clientX,
      box.bottom - (inset(up.places[k]) * box.height) / 100 - event.clientY,
    );
    const nearest = plotted.reduce((best, k) => (distance(k) < distance(best) ? k : best), plotted[0]);
    if (nearest !== chosen) choose(nearest);
  }

  // Each key steps through the points in the order of one score, so that every point can be reached.
  function step(event) {
    const far = plotted.length;
    const moves = { ArrowLeft: [across, -1], ArrowRight: [across, 1], ArrowDown: [up, -1], ArrowUp: [up, 1], Home: [across, -far], End: [across, far] };
    if (!moves[event.key] || event.altKey || event.metaKey) return;
    event.preventDefault();
    const [{ places }, by] = moves[event.key];
    const order = [...plotted].sort((a, b) => places[a] - places[b]);
    choose(order[Math.min(Math.max(order.indexOf(chosen) + by * (event.shiftKey ? 25 : 1), 0), far - 1)]);
  }

  function plotCell({ target: cell }) {
    if (!cell.matches("td[title]")) return;
    pairOf(cell).forEach((name, side) => (menus[side].value = name));
    draw();
    section.scrollIntoView();
  }

  menus.forEach((menu, side) => {
    menu.append(...columns.map(({ name }) => new Option(name, name)));
    menu.selectedIndex = side;
    menu.addEventListener("change", draw);
  });
  svg.addEventListener("pointerdown", chooseNearest);
  svg.addEventListener("pointermove", chooseNearest);
  svg.addEventListener("keydown", step);
  document.querySelectorAll(".matrix").forEach(matrix => matrix.addEventListener("click", plotCell));
  document.body.classList.add("plots");
  find(".explorer").hidden = false;
  draw();
}

document.querySelectorAll(".matrix td[class]").forEach(cell => (cell.title = pairOf(cell).join(" and ")));
document.querySelectorAll("#plot").forEach(explore);
