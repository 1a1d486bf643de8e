// A step's output opens in place. It is taken from the command's own page, so it needs the
// same role and reason, and is audited like a visit there.
{
  const parse = (html) => new DOMParser().parseFromString(html, "text/html");
  const panelOf = (link) => link.closest(".step").querySelector(".step-output");
  const linkOf = (panel) => panel.closest(".step").querySelector("[data-output]");
  // sockets has an entry for each panel that is open, with its socket while the command runs.
  const sockets = new Map();

  const show = (panel, page) => {
    const output = page.getElementById("command-output");
    // A row has only the first line of a script.
    const script = page.querySelector("#command .command");
    const cut = script && script.textContent.trim() !== linkOf(panel).textContent.trim();
    for (const part of output.querySelectorAll("[id]")) part.removeAttribute("id");
    output.querySelector(".printed")?.setAttribute("aria-label", `Output of ${linkOf(panel).textContent.trim()}`);
    const scrolled = panel.querySelector(".printed")?.scrollTop ?? 0;
    panel.replaceChildren(...(cut ? [script] : []), ...output.children);
    panel.querySelector(".printed")?.scrollTo(0, scrolled);
  };

  const follow = (panel, address) => {
    const socket = new WebSocket(new URL(address, location.href).href.replace(/^http/, "ws"));
    socket.onmessage = async ({ data }) => {
      const page = parse(await new Response(data.stream().pipeThrough(new DecompressionStream("gzip"))).text());
      if (sockets.get(panel.id) === socket) show(document.getElementById(panel.id) ?? panel, page);
    };
    socket.onclose = () => {
      if (sockets.get(panel.id) === socket) panel.append(note("The connection was lost. Close this and open it again for later output."));
    };
    sockets.set(panel.id, socket);
  };

  const note = (text) => Object.assign(document.createElement("p"), { className: "sub", role: "status", textContent: text });

  // The reason is sent as on any page, and the output opens once that has led back here.
  const askReason = (panel, form) => {
    form.elements.next.value = document.getElementById("history").dataset.here;
    form.addEventListener("submit", () => sessionStorage.setItem("open-output", panel.id));
    panel.replaceChildren(form.closest(".empty"));
    form.elements.reason.focus();
  };

  const open = async (panel) => {
    const link = linkOf(panel);
    sockets.set(panel.id, null);
    link.ariaExpanded = "true";
    panel.replaceChildren(note("Loading…"));
    const page = await fetch(link.href, { headers: { Accept: "text/html", "Sandboard-Refresh": "true" } })
      .then(async (response) => parse(await response.text()))
      .catch(() => null);
    if (sockets.get(panel.id) !== null) return;
    if (page?.getElementById("command-output")) {
      const socket = page.getElementById("socket")?.getAttribute("hx-ws:connect");
      show(panel, page);
      if (socket) follow(panel, socket);
    } else if (page?.getElementById("give-reason")) {
      askReason(panel, page.getElementById("give-reason"));
    } else {
      location.assign(link.href); // Its own page says what is wrong.
    }
  };

  const close = (id) => {
    const socket = sockets.get(id);
    sockets.delete(id);
    socket?.close();
    document.getElementById(id)?.replaceChildren();
  };

  document.addEventListener("click", (event) => {
    const link = event.target.closest("[data-output]");
    if (!link || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
    event.preventDefault();
    const panel = panelOf(link);
    if (!sockets.has(panel.id)) return void open(panel);
    link.ariaExpanded = "false";
    close(panel.id);
  });

  // A live update leaves open what was open, even a step that it has just folded.
  document.addEventListener("live:before", ({ detail: fresh }) => {
    for (const { id } of document.querySelectorAll("[data-stays][open]")) fresh.getElementById(id)?.setAttribute("open", "");
    if (!fresh.getElementById("history")) return;
    for (const id of sockets.keys()) {
      const panel = fresh.getElementById(id);
      if (!panel) {
        close(id);
        continue;
      }
      linkOf(panel).setAttribute("aria-expanded", "true");
      if (!document.getElementById(id)?.closest("[data-stays]:not([open])")) panel.closest("[data-stays]")?.setAttribute("open", "");
    }
  });

  addEventListener("DOMContentLoaded", () => {
    const panel = document.getElementById(sessionStorage.getItem("open-output"));
    sessionStorage.removeItem("open-output");
    if (!panel) return;
    panel.closest("[data-stays]")?.setAttribute("open", "");
    linkOf(panel).scrollIntoView({ block: "center" });
    open(panel);
  });
}
