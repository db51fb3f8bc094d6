const choice = document.getElementById("key");
const view = document.getElementById("view");

async function show() {
  delete view.dataset.ready;
  view.querySelectorAll(".chart").forEach(Plotly.purge);
  const section = document.querySelectorAll("template")[choice.selectedIndex];
  view.replaceChildren(section.content.cloneNode(true));
  const drawings = [...view.querySelectorAll(".chart")].map((chart) => {
    const { data, layout } = JSON.parse(chart.nextElementSibling.textContent);
    return Plotly.newPlot(chart, data, layout, { responsive: true, displayModeBar: false });
  });
  await Promise.all(drawings);
  view.dataset.ready = choice.selectedIndex;
}

choice.addEventListener("change", show);
if (choice.length) show();
