// The file pages: keys for the previous and next file, and following a log.
if (document.getElementById("files")) {
  const one = (selector) => document.querySelector(selector);
  const contents = one("#contents");
  const lines = one("#lines");
  const toBottom = () => (contents.scrollTop = contents.scrollHeight);

  const current = one(".files-list [aria-current]");
  if (current) {
    const list = current.closest(".files-scroll");
    list.scrollTop = current.closest("tr").offsetTop - list.clientHeight / 2;
  }
  if (lines?.hasAttribute("data-at-end") && !location.hash) toBottom();

  document.addEventListener("keydown", (event) => {
    const { key, target } = event;
    if (event.ctrlKey || event.metaKey || event.altKey || event.shiftKey) return;
    const nowhere = target.matches("body, main") && document.documentElement.scrollHeight <= innerHeight;
    if (key === "ArrowDown" && (nowhere || target.matches(".files-filter input"))) {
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

  const button = one("#follow");
  const maxLines = 5000;
  const maxCharacters = 2 << 20;
  let socket, retry, lastTop;

  const say = (text) => (one("#file-position").textContent = text);

  const addBreak = (note) => {
    const row = Object.assign(document.createElement("div"), { className: "break" });
    row.append(document.createElement("span"), Object.assign(document.createElement("code"), { textContent: note }));
    // The lines so far are no longer where their links lead.
    for (const line of lines.children) {
      line.removeAttribute("id");
      line.firstElementChild.removeAttribute("href");
    }
    lines.append(row);
  };

  const trim = () => {
    let characters = lines.textContent.length;
    for (let n = lines.childElementCount; n > maxLines || (n > 1 && characters > maxCharacters); n--) {
      characters -= lines.firstElementChild.textContent.length;
      lines.firstElementChild.remove();
    }
    const earlier = one("#preview [data-step=Earlier]");
    const first = lines.querySelector("a[href]");
    if (!earlier || !first) return;
    const url = new URL(earlier.href);
    url.searchParams.set("before", new URL(first.href).searchParams.get("at"));
    earlier.href = url;
  };

  const scrolledUp = () => contents.scrollTop < lastTop && contents.scrollHeight - contents.scrollTop - contents.clientHeight > 8;

  const stop = (why = "Not following. New lines are not shown.") => {
    clearTimeout(retry);
    if (socket) socket.onclose = socket.onmessage = null;
    socket?.close();
    socket = null;
    button.setAttribute("aria-pressed", "false");
    say(why);
  };

  const start = () => {
    // Each connection begins with the file's last page.
    let fresh = true;
    lastTop = 0;
    button.setAttribute("aria-pressed", "true");
    socket = new WebSocket(new URL(button.dataset.socket, location.href).href.replace(/^http/, "ws"));
    socket.onmessage = ({ data }) => {
      if (scrolledUp()) return stop();
      const { note, html, status } = JSON.parse(data);
      say(status);
      if (!note && !html) return;
      if (note) addBreak(note);
      else if (fresh) lines.replaceChildren();
      else lines.querySelector(":scope > [data-unfinished]:last-child")?.remove();
      fresh = false;
      lines.insertAdjacentHTML("beforeend", html ?? "");
      trim();
      toBottom();
      lastTop = contents.scrollTop;
    };
    socket.onclose = ({ code }) => {
      if (code === 4401) return stop("Your sign-in has ended.");
      say("Reconnecting…");
      retry = setTimeout(start, 3000);
    };
  };

  if (button) {
    button.addEventListener("click", () => (socket ? stop() : start()));
    contents.addEventListener("scroll", () => socket && scrolledUp() && stop());
    addEventListener("pagehide", () => stop());
    start();
  }
}
