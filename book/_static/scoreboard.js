// Filters for the scoreboard. Without this script the form stays hidden and every row shows.
document.addEventListener("DOMContentLoaded", () => {
  const form = document.querySelector(".scoreboard form");
  if (!form) return;
  const rows = [...document.querySelectorAll(".scoreboard tbody tr")];
  const menus = [...form.querySelectorAll("select")];

  const filter = () => {
    const words = form.elements.text.value.toLowerCase().split(/\s+/);
    for (const row of rows) {
      row.hidden =
        menus.some((menu) => menu.value && menu.value !== row.dataset[menu.name]) ||
        words.some((word) => !row.dataset.text.includes(word));
    }
    const shown = rows.filter((row) => !row.hidden).length;
    form.querySelector("output").textContent = `${shown} of ${rows.length} claims`;
  };

  for (const [name, value] of new URLSearchParams(location.search)) {
    const field = form.elements.namedItem(name);
    if (field) field.value = value;
  }
  form.addEventListener("input", filter);
  form.addEventListener("submit", (event) => event.preventDefault());
  form.hidden = false;
  filter();
});
