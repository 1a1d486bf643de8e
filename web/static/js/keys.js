// "/" goes to the page's search box. Up and Down move among the [data-row]
// links of a [data-rows] list, and x ticks the row.
{
  const shown = (element) => element.getClientRects().length > 0;
  const all = (selector) => [...document.querySelectorAll(selector)].filter(shown);
  const searchBox = () => all("main input[type=search]")[0] ?? all("input[type=search]")[0];

  const move = (event, step) => {
    const { target } = event;
    const list = target.closest("[data-rows]");
    // Elsewhere the arrows keep their own job, such as scrolling.
    if (!list && !(step > 0 && target.matches("main input[type=search]"))) return;
    const links = all("[data-rows] [data-row]").filter((link) => !list || list.contains(link));
    const row = target.closest("tr, li") ?? target;
    const next = links[links.findIndex((link) => row.contains(link)) + step];
    (next ?? (step < 0 ? all("main input[type=search]")[0] : null))?.focus();
    event.preventDefault();
  };

  document.addEventListener("keydown", (event) => {
    const { key, target } = event;
    if (event.defaultPrevented || event.ctrlKey || event.metaKey || event.altKey || target.closest("dialog")) return;
    if (key === "ArrowDown" || key === "ArrowUp") return move(event, key === "ArrowDown" ? 1 : -1);
    if (target.matches("input:not([type=checkbox]), textarea, select")) return;

    if (key === "/" && searchBox()) {
      event.preventDefault();
      searchBox().focus();
      searchBox().select();
    } else if (key === "j" || key === "k") {
      if (target.closest("[data-rows]")) move(event, key === "j" ? 1 : -1);
      else all("[data-rows] [data-row]")[0]?.focus();
    } else if (key === "x") {
      target.closest("[data-rows] tr")?.querySelector("[data-tick]")?.click();
    }
  });
}
