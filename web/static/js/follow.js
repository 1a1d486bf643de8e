// Following a file, as tail -F does.
if (document.getElementById("follow")) {
  const one = (selector) => document.querySelector(selector);
  const [button, contents, lines, position] = ["#follow", "#contents", "#lines", "#file-position"].map(one);
  const maxLines = 5000;
  const maxCharacters = 2 << 20;
  let socket, retry, lastTop;

  const say = (text, label, href) => {
    position.textContent = text;
    if (href) position.append(" ", Object.assign(document.createElement("a"), { className: "in-text", textContent: label, href }));
  };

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
    const offset = new URL(first.href).searchParams.get("line")?.slice(1) ?? "0";
    one("#follow-pager").hidden = offset === "0";
    url.searchParams.set("before", offset);
    earlier.href = url;
  };

  const scrolledUp = () => contents.scrollTop < lastTop && contents.scrollHeight - contents.scrollTop - contents.clientHeight > 8;

  // In a small window the page scrolls too. It goes along, unless the reader has moved it away.
  const foot = position.parentElement;
  const add = (html, fresh) => {
    const watched = fresh || foot.getBoundingClientRect().top < innerHeight;
    lines.insertAdjacentHTML("beforeend", html);
    trim();
    contents.scrollTop = contents.scrollHeight;
    lastTop = contents.scrollTop;
    if (watched && foot.getBoundingClientRect().bottom > innerHeight) foot.scrollIntoView({ block: "end" });
  };

  const stop = (why = "Not following. New lines are not shown.", ...link) => {
    clearTimeout(retry);
    if (socket) socket.onclose = socket.onmessage = null;
    socket?.close();
    socket = null;
    button.setAttribute("aria-pressed", "false");
    say(why, ...link);
  };
  const signedOut = () => stop("Your sign-in has ended.", "Sign in again", location.pathname + location.search);

  // A refused socket does not say why, but its address does.
  const reconnect = async () => {
    const lost = socket;
    const answer = await fetch(button.dataset.socket, { signal: AbortSignal.timeout(10000) }).catch(() => null);
    if (socket !== lost) return;
    if (answer?.redirected) signedOut();
    else if (answer?.status >= 400 && answer.status < 500) stop("This file can no longer be followed.", "See why", location.pathname + location.search);
    else start();
  };

  const start = () => {
    // Each connection begins with the file's last page.
    let fresh = true;
    lastTop = 0;
    button.setAttribute("aria-pressed", "true");
    socket = new WebSocket(new URL(button.dataset.socket, location.href).href.replace(/^http/, "ws"));
    socket.onmessage = ({ data }) => {
      if (scrolledUp()) return stop();
      const { note, html, status, state, away, over } = JSON.parse(data);
      one("#session-state").innerHTML = state;
      (over ? stop : say)(status, "Open the saved files", away);
      if (!note && !html) return;
      if (note) addBreak(note);
      else if (fresh) lines.replaceChildren();
      else lines.querySelector(":scope > [data-unfinished]:last-child")?.remove();
      add(html ?? "", fresh);
      fresh = false;
    };
    socket.onclose = ({ code }) => {
      if (code === 4401) return signedOut();
      say("Reconnecting…");
      retry = setTimeout(reconnect, 1000 + 2000 * Math.random());
    };
  };

  button.addEventListener("click", () => (socket ? stop() : start()));
  contents.addEventListener("scroll", () => socket && scrolledUp() && stop());
  addEventListener("pagehide", () => stop());
  start();
}
