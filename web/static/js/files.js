// The file pages: keys for the previous and next file, and links to lines.
if (document.getElementById("files")) {
  const one = (selector) => document.querySelector(selector);
  const contents = one("#contents");
  const lines = one("#lines");

  const current = one(".files-list [aria-current]");
  if (current) {
    const list = current.closest(".files-scroll");
    list.scrollTop = current.closest("tr").offsetTop - list.clientHeight / 2;
  }
  if (lines?.hasAttribute("data-at-end") && !location.hash) contents.scrollTop = contents.scrollHeight;

  // The server never sees a fragment, so a line that is on another page is asked for by name.
  const goToLine = (changed) => {
    const [, kind, number] = location.hash.match(/^#([LB])(\d+)$/) ?? [];
    if (!one("#preview") || one("#give-reason") || (kind && one(location.hash))) return;
    const url = new URL(location.href);
    const label = kind && (kind === "B" ? "@" : "") + number;
    const { line } = one("#preview").dataset;
    if (line && !changed) return location.replace(`#${line}`);
    if (!kind || url.searchParams.get("line") === label) return;
    for (const name of ["at", "before", "row", "follow"]) url.searchParams.delete(name);
    url.searchParams.set("line", label);
    location.replace(url);
  };
  goToLine();
  addEventListener("hashchange", goToLine);

  // A listing is one stop for Tab, and the arrows move within it.
  const oneStop = () => {
    const stop = one(".files-list [data-row]:focus") ?? one(".files-list [aria-current]") ?? one(".files-list [data-row]");
    for (const link of document.querySelectorAll(".files-list [data-row]")) link.tabIndex = link === stop ? 0 : -1;
  };
  oneStop();
  document.addEventListener("listed", oneStop);
  document.addEventListener("focusin", ({ target }) => target.matches(".files-list [data-row]") && oneStop());

  document.addEventListener("keydown", (event) => {
    const { key, target } = event;
    if (event.ctrlKey || event.metaKey || event.altKey || event.shiftKey) return;
    const nowhere = target.matches("body, main") && document.documentElement.scrollHeight <= innerHeight;
    if (key === "ArrowDown" && nowhere) {
      (one(".files-list [aria-current]") ?? one(".files-list [data-row]"))?.focus();
      event.preventDefault();
    }
    // Fields, players and whatever scrolls sideways need these keys themselves.
    if (target.closest("input, textarea, select, audio, video, #contents")) return;
    if (key === "ArrowLeft") one("#files a[rel=prev]")?.click();
    if (key === "ArrowRight") one("#files a[rel=next]")?.click();
  });

  const media = one(".files-media > *");
  const unplayable = () => (one("#unplayable").hidden = false);
  media?.addEventListener("error", unplayable);
  if (media?.error) unplayable();
  if (media?.complete) media.decode().catch(unplayable);
}
