// "/" goes to the page's search box. Up and Down move among the [data-row]
// links of a [data-rows] list, and x ticks the row.
{
  const shown = (element) => element.getClientRects().length > 0;
  const all = (selector) => [...document.querySelectorAll(selector)].filter(shown);
  const rows = (list = document) => [...list.querySelectorAll("[data-row]")].filter((link) => link.closest("[data-rows]") && shown(link));
  const ownBox = () => all("main input[type=search]")[0];
  const listOf = (box) => box.form?.hasAttribute("hx-get") && document.querySelector(box.form.getAttribute("hx-target"));

  // A box leads to the list that it filters. Text that filters nothing yet leads nowhere.
  const enter = (box) => {
    if (listOf(box)) rows(listOf(box))[0]?.focus();
    else if (box.value === "") rows()[0]?.focus();
  };

  const move = (step) => {
    const from = document.activeElement;
    const list = from.closest("[data-rows]");
    if (!list) return step > 0 && enter(from);
    const links = rows(list);
    const row = from.closest("tr, li") ?? from;
    (links[links.findIndex((link) => row.contains(link)) + step] ?? (step < 0 ? ownBox() : null))?.focus();
  };

  const press = {
    ArrowDown: () => move(1),
    ArrowUp: () => move(-1),
    Enter: () => document.activeElement.closest("[data-row]")?.click(),
  };

  // Keys that are meant for a list wait until it answers what is in the box.
  let early = [];
  document.addEventListener("input", () => (early = []));
  document.addEventListener("focusout", () => (early = []));
  document.addEventListener("htmx:error", () => (early = []));
  document.addEventListener("listed", () => early.splice(0).forEach((key) => press[key]()));

  const search = () => {
    // On a phone the top bar's box is put away until it is asked for.
    if (!ownBox()) document.querySelector("header form.search")?.classList.add("asked-for");
    const box = ownBox() ?? all("input[type=search]")[0];
    box?.focus();
    box?.select();
  };

  document.addEventListener("keydown", (event) => {
    const { key, target } = event;
    if (event.defaultPrevented || event.isComposing || event.ctrlKey || event.metaKey || event.altKey || target.closest("dialog")) return;
    const inBox = target.matches("main input:is([type=search], [name=filter]):not([list])");
    if (inBox && listOf(target)?.inert && key in press && (key === "ArrowDown" || early.length > 0)) {
      if (!listOf(target).hidden) early.push(key);
      return event.preventDefault();
    }
    // Elsewhere the arrows keep their own job, such as scrolling.
    if (key === "ArrowDown" && inBox || key.match(/^Arrow(Up|Down)$/) && target.closest("[data-rows]")) {
      press[key]();
      return event.preventDefault();
    }
    if (target.matches("input:not([type=checkbox]), textarea, select")) return;

    if (key === "/") {
      event.preventDefault();
      search();
    } else if (key === "j" || key === "k") {
      if (target.closest("[data-rows]")) move(key === "j" ? 1 : -1);
      else rows()[0]?.focus();
    } else if (key === "x") {
      target.closest("[data-rows] tr")?.querySelector("[data-tick]")?.click();
    }
  });
}
