// Draws the figures that the templates put in `data-figure`.

const dark = matchMedia("(prefers-color-scheme: dark)");
const touch = matchMedia("(any-pointer: coarse), (max-width: 860px)");
let chosen = {}; // the persona and the alert that the view is narrowed to
let plotly;

function loadPlotly() {
  plotly ??= new Promise((loaded, failed) => {
    if (window.Plotly) return loaded();
    const script = document.createElement("script");
    const onerror = () => failed((plotly = undefined));
    document.head.append(Object.assign(script, { src: "scripts/plotly.js", onload: loaded, onerror }));
  });
  return plotly;
}

// A figure names its colours as the style sheet does, so that it follows the theme.
function figureOf(chart) {
  const style = getComputedStyle(document.documentElement);
  const paint = (colour) =>
    Array.isArray(colour)
      ? colour.map(paint)
      : colour.replace(/var\((.*)\)/, (_, name) => style.getPropertyValue(name).trim());
  const figure = JSON.parse(chart.dataset.figure, (name, value) =>
    name.endsWith("color") ? paint(value) : value,
  );
  narrow(figure, paint);
  // On a touch screen a swipe scrolls the page.
  if (touch.matches) figure.layout.dragmode = false;
  figure.layout.uirevision = location.hash;
  figure.layout.width = chart.clientWidth;
  return figure;
}

// A chosen persona's line stands alone, on its own scale. A chosen alert's span is shaded.
function narrow(figure, paint) {
  if (chosen.persona) {
    figure.data = figure.data.filter(({ meta }) => meta === undefined || meta == chosen.persona);
    for (const { meta, line } of figure.data) {
      if (meta !== undefined && line) Object.assign(line, { dash: "solid", width: 2 });
    }
  }
  const marks = figure.data.find((trace) => trace.customdata);
  if (!marks) return;
  const bars = figure.data.at(-2);
  const kept = marks.customdata.flatMap(({ alert }, at) => (chosen.alerts?.has(alert) === false ? [] : at));
  bars.x = kept.flatMap((at) => bars.x.slice(3 * at, 3 * at + 3));
  for (const name of ["x", "hovertext", "customdata"]) marks[name] = kept.map((at) => marks[name][at]);
  if (!chosen.alert || !kept.length) return;
  const [x0, x1] = bars.x;
  const [fillcolor, color] = paint(["var(--red)22", "var(--red)"]);
  const line = { color, width: 1 };
  figure.layout.shapes = [{ type: "rect", yref: "paper", x0, x1, y0: 0, y1: 1, fillcolor, line, layer: "below" }];
}

function draw(chart) {
  const state = [chart.dataset.figure, chart.clientWidth, location.hash, getComputedStyle(chart).color].join();
  if (!chart.clientWidth || chart.drawn === state) return;
  const { data, layout } = figureOf(chart);
  const drawing = Plotly.react(chart, data, layout, { displayModeBar: false, showTips: false });
  if (!chart.drawn) chart.on("plotly_click", follow);
  chart.drawn = state;
  for (const svg of chart.querySelectorAll(".main-svg")) {
    svg.setAttribute("viewBox", `0 0 ${layout.width} ${layout.height}`);
  }
  return drawing;
}

// A click on a persona's line, or on an alert's mark, opens it. A tap only shows its figures.
function follow({ points: [point] }) {
  const key = document.querySelector("[data-key]")?.dataset.key;
  const [alert, persona] = [point.customdata?.alert, point.data.meta];
  if (key === undefined || touch.matches || (alert ?? persona) === undefined) return;
  location.hash = new URLSearchParams(alert ? { key, alert } : { key, persona });
}

// One at a time, so that the page answers meanwhile.
async function drawAll() {
  for (const chart of document.querySelectorAll(".chart")) {
    if (!chart.clientWidth) continue;
    await loadPlotly();
    if (chart.isConnected && (await draw(chart))) await new Promise((next) => setTimeout(next));
  }
}

// A browser prints as soon as this returns, so it cannot wait.
function setPrinting(isPrinting) {
  document.documentElement.classList.toggle("printing", isPrinting);
  if (window.Plotly) document.querySelectorAll(".chart").forEach(draw);
}

addEventListener("beforeprint", () => setPrinting(true));
addEventListener("afterprint", () => setPrinting(false));
dark.addEventListener("change", drawAll);
addEventListener("resize", drawAll);
