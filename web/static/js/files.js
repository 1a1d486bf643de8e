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

  // A link to a line carries a hash of its text, since a log that has rotated has another in its place.
  const hashOf = (line) => [...line.lastElementChild.textContent].reduce((sum, c) => (sum * 31 + c.codePointAt(0)) >>> 0, 7).toString(36);
  const stamped = (link) => {
    const url = new URL(link.href);
    url.searchParams.set("was", hashOf(link.parentElement));
    return url;
  };
  const linked = lines?.querySelector(`[id="${CSS.escape(location.hash.slice(1))}"]`);
  const was = new URLSearchParams(location.search).get("was");
  if (linked && was) one("#line-changed").hidden = was === hashOf(linked);
  const stamp = ({ type, target }) => {
    if (!target.matches("a[href]")) return;
    one("#line-changed").hidden = true;
    const url = stamped(target);
    if (type === "click" && target.getAttribute("href").startsWith("#")) setTimeout(() => history.replaceState(null, "", url));
    else target.href = url;
  };
  lines?.addEventListener("click", stamp);
  lines?.addEventListener("contextmenu", stamp);

  // Enter goes from the text to the number of the first line in view. The arrows move on from there.
  contents?.addEventListener("keydown", (event) => {
    const { key, target } = event;
    let line;
    if (key === "Enter" && target === contents && lines) {
      const { top } = contents.getBoundingClientRect();
      line = [...lines.children].find((each) => each.getBoundingClientRect().top >= top);
    } else if (lines?.contains(target)) {
      line = { ArrowDown: target.parentElement.nextElementSibling, ArrowUp: target.parentElement.previousElementSibling }[key];
    }
    if (!line) return;
    line.firstElementChild.focus();
    event.preventDefault();
  });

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
