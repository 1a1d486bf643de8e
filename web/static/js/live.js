// Live pages. The socket brings the [data-live] regions anew, gzipped, and each is
// morphed, which keeps ticks, typed text, focus and scroll. A region waits while
// something in it is open. The event feed's socket brings only the new rows.
{
  const mostRows = 200;
  const status = () => document.getElementById("connection");
  const socket = () => document.getElementById("socket");
  const show = (state, text) => {
    if (!status() || status().dataset.state === state) return;
    status().dataset.state = state;
    status().textContent = text;
  };

  const occupied = "details[open]:not([data-stays]), dialog[open], [aria-busy]";
  const canHover = matchMedia("(hover: hover)"); // A finger's last touch counts as :hover for ever.
  const selecting = (list) => !getSelection().isCollapsed && getSelection().containsNode(list, true);
  const inUse = (list) => (canHover.matches && list.matches(":hover")) || list.querySelector(":checked, :focus-visible") || selecting(list);

  // held means that the page is not as the server has it, and late names the rows that are out of place.
  let held = false;
  const late = new Set();
  const tellLate = () => {
    const note = document.getElementById("held");
    note.hidden = late.size === 0;
    note.textContent = `${late.size} new, at the end of the list while you use it`;
  };

  // Rows must not move while someone points at them or picks among them. Those
  // on the page keep their places, and new ones join at the end.
  const join = (list, rows) => {
    for (const row of rows.slice(0, Math.max(0, mostRows - list.children.length))) {
      list.append(row);
      late.add(row.id);
    }
  };
  // The socket tells nothing more of a row that has left its list, so its state is no longer known.
  const depart = (row) => {
    if ("departed" in row.dataset) return row;
    row.dataset.departed = "";
    row.querySelectorAll(".badge").forEach((badge, i) => (i ? badge.remove() : Object.assign(badge, { className: "badge neutral", textContent: "Not listed" })));
    return row;
  };

  // Sessions can be asked for by name, a few at a time for the sake of the address's length.
  let asking = false;
  const askDeparted = async () => {
    const list = document.querySelector("[data-by-name]");
    const rows = [...(list?.querySelectorAll("[data-departed]") ?? [])];
    if (asking) return;
    asking = true;
    try {
      for (let some; (some = rows.splice(0, 20)).length > 0; ) {
        const names = new URLSearchParams(some.map((row) => ["session", row.id.replace("session-", "")]));
        const page = new DOMParser().parseFromString(await fetchPage(`${list.dataset.byName}?${names}`).catch(() => ""), "text/html");
        for (const { id } of some) {
          const [row, fresh] = [document.getElementById(id), page.getElementById(id)];
          if (!fresh || !row?.matches("[data-departed]")) continue;
          // Cells that hold the tick or the focus stay.
          for (const cell of row.querySelectorAll("td:has(.badge, time):not(:has(:focus)), td.sub:not(:has(:focus))")) {
            if (!cell.isEqualNode(fresh.cells[cell.cellIndex])) cell.replaceWith(fresh.cells[cell.cellIndex].cloneNode(true));
          }
        }
      }
    } finally {
      asking = false;
    }
  };

  const keepOrder = (list, fresh) => {
    const arrivals = new Map([...fresh.children].map((row) => [row.id, row]));
    const kept = [...list.children].map((row) => arrivals.get(row.id) ?? depart(row.cloneNode(true)));
    fresh.replaceChildren(...kept);
    join(fresh, [...arrivals.values()].filter((row) => !kept.includes(row)));
  };

  // A story grows in its middle, so its rows cannot wait at the end. The page scrolls with the one that is pointed at.
  const keepUnderPointer = (region) => {
    const aim = canHover.matches && region.querySelector(".story :is(a, button, summary, .step-output):hover");
    const top = aim && aim.getBoundingClientRect().top;
    return () => aim && aim.checkVisibility() && scrollBy(0, aim.getBoundingClientRect().top - top);
  };

  const merge = async (page) => {
    held = false;
    document.dispatchEvent(new CustomEvent("live:before", { detail: page }));
    for (const region of document.querySelectorAll("[data-live]")) {
      const fresh = page.getElementById(region.id);
      // An inert region is waiting for the answer to another filter.
      if (!fresh || region.inert) continue;
      // A list that has emptied stays only for its ticks.
      const emptied = (list) => !page.getElementById(list.id);
      const lists = [...region.querySelectorAll("[data-rows]:not(.story)")].filter((list) => (emptied(list) ? list.querySelector(":checked") : inUse(list)));
      const busy = region.querySelector(occupied);
      held ||= Boolean(busy) || lists.length > 0;
      for (const list of lists.filter(emptied)) {
        for (const row of list.children) depart(row);
        region.querySelector(".spare")?.remove();
      }
      if (busy || lists.some(emptied)) continue;
      for (const list of lists) keepOrder(list, page.getElementById(list.id));
      const steady = keepUnderPointer(region);
      await htmx.swap({ sourceElement: region, target: region, swap: "outerMorph", text: fresh.outerHTML });
      steady();
    }
    if (!held) late.clear();
    askDeparted();
    showPushed();
  };

  // outdated is the socket of the list as it was before a filter changed.
  let outdated = null;

  // Updates are made one at a time, and of those that wait only the last is.
  let updating = false;
  let wanted = null;
  const update = async (html) => {
    wanted = html;
    if (updating) return;
    updating = true;
    while (wanted) {
      const [read, from] = [wanted, socket()];
      wanted = null;
      // The socket reports an outage, and catches up when it is back.
      const text = await read().catch(() => "");
      try {
        if (text && from === socket() && from !== outdated) await merge(new DOMParser().parseFromString(text, "text/html"));
      } catch (error) {
        reportError(error);
      }
    }
    updating = false;
  };

  const gunzip = (blob) => new Response(blob.stream().pipeThrough(new DecompressionStream("gzip"))).text();

  const fetchPage = async (address = location.href) => {
    const response = await fetch(address, { headers: { Accept: "text/html", "Sandboard-Refresh": "true" }, signal: AbortSignal.timeout(30000) });
    // The sign-in has ended, or the page has gone: show what the server says.
    if (response.redirected || [401, 403, 404].includes(response.status)) location.reload();
    return response.ok ? response.text() : "";
  };
  const refresh = () => socket() && update(fetchPage);

  // Pushed rows are kept, because a refresh that was under way may not have them.
  let pushed = [];
  const seq = (row) => Number(row.dataset.seq);
  const showPushed = () => {
    const list = document.getElementById("events");
    if (list && pushed.length > 0) {
      const newest = Math.max(...[...list.children].map(seq));
      const rows = pushed.filter((row) => seq(row) > newest).map((row) => row.cloneNode(true));
      if (held || inUse(list)) {
        held = true;
        join(list, rows);
      } else {
        list.prepend(...rows.reverse());
        trim(list);
      }
    }
    tellLate();
  };

  // The next page starts below the last row that stays.
  const trim = (list) => {
    const size = Number(document.querySelector("[data-page-size]").dataset.pageSize);
    if (list.children.length <= size) return;
    const next = document.querySelector(".pager [rel=next]");
    if (!next) return void refresh();
    while (list.children.length > size) list.lastElementChild.remove();
    const url = new URL(next.href);
    url.searchParams.set("cursor", seq(list.lastElementChild));
    next.setAttribute("href", url.pathname + url.search);
  };

  document.addEventListener("htmx:ws:before:message:incoming", (event) => {
    event.preventDefault();
    if (event.target === outdated) return;
    const { data } = event.detail.message;
    if (data instanceof Blob) return void update(() => gunzip(data));
    if (data.startsWith('{"reload"')) return void location.reload();
    if (!data.startsWith("<")) return void refresh();
    const rows = Object.assign(document.createElement("template"), { innerHTML: data }).content.children;
    pushed = [...pushed.filter((row) => seq(row) < seq(rows[0])), ...rows].slice(-mostRows);
    if (document.getElementById("events")) showPushed();
    else refresh();
  });

  document.addEventListener("htmx:ws:after:connection", ({ target }) => {
    if (target !== socket()) return;
    // The database may have been restored meanwhile, to a time before the pushed rows.
    if (status()?.dataset.state === "lost" && pushed.length > 0) {
      pushed = [];
      refresh();
    }
    show("live", "Live");
  });
  document.addEventListener("htmx:ws:close", ({ target, detail }) => {
    if (target !== socket() || detail.reason !== "closed" || detail.code === 1000) return;
    show("lost", "Reconnecting…");
    // A refused socket does not say why, but the page's own URL does.
    if (!document.hidden) refresh();
  });

  // Another filter is another list.
  document.addEventListener("htmx:before:swap", ({ target }) => {
    if (!target.matches("form.filters") || !socket()) return;
    outdated = socket();
    wanted = null;
    pushed = [];
    late.clear();
    tellLate();
  });

  // Put held rows in order once they are let go.
  setInterval(() => {
    const lists = [...document.querySelectorAll("[data-live] [data-rows]:not(.story)")];
    if (held && !document.hidden && !lists.some(inUse) && !document.querySelector(`[data-live] :is(${occupied})`)) refresh();
  }, 1000);

  setInterval(() => document.hidden || askDeparted(), 3000);

  // A page that the browser kept for Back has lost its socket.
  addEventListener("pageshow", ({ persisted }) => {
    if (persisted && status()) location.reload();
  });
}
