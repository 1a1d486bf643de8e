// Live pages. The socket only says that something changed; the page then
// fetches its own URL and morphs each [data-live] region, which keeps ticks,
// typed text, focus and scroll. A region waits while something in it is open.
{
  const status = () => document.getElementById("connection");
  const show = (state, text) => {
    if (!status() || status().dataset.state === state) return;
    status().dataset.state = state;
    status().textContent = text;
  };

  const occupied = "details[open], dialog[open], [aria-busy]";
  const inUse = (list) => list.matches(":hover") || list.querySelector(":checked, :focus-visible");

  // Rows must not move while someone points at them or picks among them. Those
  // on the page keep their places, and new ones join at the end.
  const keepOrder = (list, fresh) => {
    const arrivals = new Map([...fresh.children].map((row) => [row.id, row]));
    const kept = [...list.children].map((row) => arrivals.get(row.id) ?? row.cloneNode(true));
    const added = [...arrivals.values()].filter((row) => !kept.includes(row));
    fresh.replaceChildren(...kept, ...added.slice(0, Math.max(0, 200 - kept.length)));
  };

  let held = false;
  const merge = async (page) => {
    held = false;
    for (const region of document.querySelectorAll("[data-live]")) {
      const fresh = page.getElementById(region.id);
      if (!fresh) continue;
      const lists = [...region.querySelectorAll("[data-rows]")].filter(inUse);
      const busy = region.querySelector(occupied);
      held ||= Boolean(busy) || lists.length > 0;
      if (busy || lists.some((list) => !page.getElementById(list.id))) continue;
      for (const list of lists) keepOrder(list, page.getElementById(list.id));
      await htmx.swap({ sourceElement: region, target: region, swap: "outerMorph", text: fresh.outerHTML });
    }
  };

  let fetching = false;
  let wanted = false;
  const refresh = async () => {
    wanted = true;
    if (fetching || !status()) return;
    fetching = true;
    while (wanted) {
      wanted = false;
      const url = location.href.split("#")[0];
      try {
        const response = await fetch(url, { headers: { Accept: "text/html" }, signal: AbortSignal.timeout(30000) });
        // The sign-in has ended, or the page has gone: show what the server says.
        if (response.redirected || [401, 403, 404].includes(response.status)) return location.reload();
        const page = new DOMParser().parseFromString(await response.text(), "text/html");
        if (response.ok && url === location.href.split("#")[0]) await merge(page);
      } catch {
        // The socket reports an outage, and nudges again when it is back.
      }
    }
    fetching = false;
  };

  document.addEventListener("htmx:ws:after:connection", ({ target }) => {
    if (target === status()) show("live", "Live");
  });
  document.addEventListener("htmx:ws:after:message:incoming", ({ target }) => {
    if (target === status()) refresh();
  });
  document.addEventListener("htmx:ws:close", ({ target, detail }) => {
    if (target !== status() || detail.reason !== "closed" || detail.code === 1000) return;
    show("lost", "Reconnecting…");
    // A refused socket does not say why, but the page's own URL does.
    if (!document.hidden) refresh();
  });

  // Put held rows in order once they are let go.
  setInterval(() => {
    const lists = [...document.querySelectorAll("[data-live] [data-rows]")];
    if (held && !document.hidden && !lists.some(inUse) && !document.querySelector(`[data-live] :is(${occupied})`)) refresh();
  }, 1000);

  // A page that the browser kept for Back has lost its socket.
  addEventListener("pageshow", ({ persisted }) => {
    if (persisted && status()) location.reload();
  });
}
