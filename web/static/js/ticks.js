// Ticked rows. "Select all" ticks the rows that are on the page at that
// moment, and never one that arrives later.
{
  const boxes = () => [...document.querySelectorAll("[data-tick]")];

  const count = () => {
    const ticked = boxes().filter((box) => box.checked).length;
    for (const all of document.querySelectorAll("[data-tick-all]")) {
      all.checked = ticked > 0 && ticked === boxes().length;
      all.indeterminate = ticked > 0 && !all.checked;
    }
    for (const label of document.querySelectorAll("[data-tick-count]")) label.textContent = ticked;
  };

  document.addEventListener("change", ({ target }) => {
    if (target.matches("[data-tick-all]")) for (const box of boxes()) box.checked = target.checked;
    count();
  });
  document.addEventListener("reset", () => setTimeout(count));
  document.addEventListener("htmx:finally:swap", count);
  addEventListener("pageshow", count);
}
