// Saving any part of the page that has `data-figure`. It is traced into plain SVG, which the browser can print as PDF.

const INCHES_PER_PIXEL = 7.2 / 860; // the stage is as wide as two columns of a journal

function element(tag, properties) {
  return Object.assign(document.createElement(tag), properties);
}

function shape(tag, attributes) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value.toFixed ? +value.toFixed(2) : value);
  return node;
}

// Drawing programs read only the oldest way to write a colour.
const swatch = element("canvas").getContext("2d", { willReadFrequently: true });
function plain(colour) {
  if (colour === "none") return colour;
  swatch.clearRect(0, 0, 1, 1);
  swatch.fillStyle = colour;
  swatch.fillRect(0, 0, 1, 1);
  const [red, green, blue, alpha] = swatch.getImageData(0, 0, 1, 1).data;
  return alpha ? `rgb(${red},${green},${blue})` : "none";
}

function* traceText(node, style) {
  const range = new Range(), lines = [], isUpright = style.writingMode !== "horizontal-tb";
  for (const { 0: letter, index } of node.data.matchAll(/./gsu)) {
    range.setStart(node, index);
    range.setEnd(node, index + letter.length);
    const box = range.getBoundingClientRect(), last = lines.at(-1);
    if (last && (isUpright || !letter.trim() || box.top < last.box.top + last.box.height / 2)) last.text += letter;
    else if (letter.trim()) lines.push({ box, text: letter });
  }
  range.selectNode(node);
  for (const { box, text } of lines) {
    const [x, y] = isUpright ? [box.left + 0.8 * box.width, range.getBoundingClientRect().bottom] : [box.left, box.top + 0.8 * box.height];
    const font = { "font-size": parseFloat(style.fontSize), "font-weight": style.fontWeight > 500 ? "bold" : "normal" };
    const line = shape("text", { x, y, fill: plain(style.color), ...font, ...(isUpright && { transform: `rotate(-90 ${x} ${y})` }) });
    line.textContent = text.replace(/\s+/g, " ").trim();
    yield line;
  }
}

function traceShape(node, style) {
  const opacity = style.opacity * getComputedStyle(node.ownerSVGElement).opacity;
  const paint = { fill: plain(style.fill), stroke: plain(style.stroke), "stroke-width": parseFloat(style.strokeWidth), "stroke-linecap": style.strokeLinecap, opacity };
  const { a, d, e, f } = node.getScreenCTM();
  if (node.tagName === "circle") return shape("circle", { cx: node.cx.baseVal.value + e, cy: node.cy.baseVal.value + f, r: node.r.baseVal.value, ...paint });
  if (paint.stroke === "none") return shape("path", { d: node.getAttribute("d"), transform: `matrix(${a} 0 0 ${d} ${e} ${f})`, ...paint });
  const moved = (_, x, y) => `${(a * x + e).toFixed(2)} ${(d * y + f).toFixed(2)}`; // a transform would stretch the line too
  return shape("path", { d: node.getAttribute("d").replace(/(-?[\d.]+)[ ,](-?[\d.]+)/g, moved), ...paint });
}

function* trace(node) {
  const style = getComputedStyle(node), { x, y, width, height, right, bottom } = node.getBoundingClientRect();
  if (style.display === "none") return;
  if (node.ownerSVGElement) return yield traceShape(node, style);
  const fill = plain(style.backgroundColor);
  if (fill !== "none") yield shape("rect", { x, y, width, height, fill, rx: node.matches(".key") ? width / 2 : 0 });
  const sides = { Top: [x, y, right, y], Bottom: [x, bottom, right, bottom], Left: [x, y, x, bottom], Right: [right, y, right, bottom] };
  for (const [side, [x1, y1, x2, y2]] of Object.entries(sides)) {
    if (parseFloat(style[`border${side}Width`])) yield shape("line", { x1, y1, x2, y2, stroke: plain(style[`border${side}Color`]) });
  }
  if (node.tagName === "IMG") {
    const image = shape("image", { x, y, width, height });
    image.setAttributeNS("http://www.w3.org/1999/xlink", "xlink:href", node.src);
    yield* [image, shape("rect", { x, y, width, height, fill: "none", stroke: "rgb(213,217,224)", "stroke-width": 0.6 })];
  }
  for (const child of node.childNodes) yield* child instanceof Text ? traceText(child, style) : trace(child);
}

function drawing(figure) {
  const stage = document.body.appendChild(element("div", { className: "stage" }));
  const svg = shape("svg", { "font-family": "Arial, Helvetica, sans-serif" });
  for (const piece of trace(stage.appendChild(figure.cloneNode(true)))) svg.append(piece);
  const box = stage.appendChild(svg).getBBox(), [width, height] = [box.width + 8, box.height + 8];
  stage.remove();
  svg.setAttribute("viewBox", [box.x - 4, box.y - 4, width, height].join(" "));
  svg.setAttribute("width", `${(width * INCHES_PER_PIXEL).toFixed(2)}in`);
  svg.setAttribute("height", `${(height * INCHES_PER_PIXEL).toFixed(2)}in`);
  return svg;
}

function saveSvg(figure) {
  const href = URL.createObjectURL(new Blob([new XMLSerializer().serializeToString(drawing(figure))], { type: "image/svg+xml" }));
  element("a", { href, download: `${figure.dataset.figure}.svg` }).click();
}

function savePdf(figure) {
  const svg = drawing(figure), title = document.title, [width, height] = ["width", "height"].map(side => svg.getAttribute(side));
  const sheet = document.body.appendChild(element("div", { className: "sheet" }));
  sheet.append(svg, element("style", { textContent: `@page { size: ${width} ${height}; margin: 0 } .sheet svg { position: fixed; height: 100% }` }));
  document.title = figure.dataset.figure; // which names the file
  addEventListener("afterprint", () => { sheet.remove(); document.title = title; }, { once: true });
  print();
}

for (const figure of document.querySelectorAll("[data-figure]")) {
  const bar = element("div", { className: "saving", textContent: "Save as" });
  bar.append(
    element("button", { textContent: "SVG", title: "Download this figure", onclick: () => saveSvg(figure) }),
    element("button", { textContent: "PDF", title: "Print this figure: choose Save as PDF", onclick: () => savePdf(figure) }),
  );
  figure.after(bar);
}

