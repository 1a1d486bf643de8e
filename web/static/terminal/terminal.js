// The terminal's page: a live shell over a socket, or the replay of a recording.
"use strict";
{
  const box = document.getElementById("terminal");
  const say = (text) => (document.getElementById("terminal-status").textContent = text);
  const term = new Terminal({
    fontFamily: getComputedStyle(box).getPropertyValue("--mono"),
    fontSize: 13,
    lineHeight: 1.2,
    scrollback: 5000,
    disableStdin: !box.dataset.socket,
    theme: { background: "#14171b", foreground: "#e6e8eb" },
    // A sandbox's output must not put links on our page.
    linkHandler: { activate: () => {} },
  });
  term.open(box);

  const attach = () => {
    const fit = new FitAddon.FitAddon();
    term.loadAddon(fit);
    const piece = 16 << 10;
    const longestSilence = 5000;
    let socket, heard, offset = 0, ended = false;
    // Old output may hold questions to the terminal, whose answers would be typed again.
    let replaying = false;
    const answer = /^\x1b(\[[?>]?[\d;]*(c|R|n|\$y)$|[\]P])/;

    const isOpen = () => socket.readyState === WebSocket.OPEN;
    const sendSize = () => isOpen() && socket.send(JSON.stringify({ cols: term.cols, rows: term.rows }));
    const send = (bytes) => {
      if (!isOpen()) say("Not connected: what you type is not sent. Reconnecting to the same shell…");
      for (let at = 0; isOpen() && at < bytes.length; at += piece) socket.send(bytes.subarray(at, at + piece));
    };
    const end = (why) => {
      ended = true;
      term.options.disableStdin = true;
      document.getElementById("terminal-replay").hidden = false;
      say(why);
    };
    const connect = () => {
      socket = new WebSocket(new URL(`${box.dataset.socket}?from=${offset}`, location.href).href.replace(/^http/, "ws"));
      socket.binaryType = "arraybuffer";
      socket.onopen = () => {
        replaying = offset === 0;
        setTimeout(() => (replaying = false), 500);
        heard = Date.now();
        say("Connected");
        sendSize();
      };
      socket.onmessage = ({ data }) => {
        heard = Date.now();
        if (data instanceof ArrayBuffer) {
          offset += data.byteLength;
          say("Connected");
          return term.write(new Uint8Array(data));
        }
        const news = JSON.parse(data);
        offset = news.offset ?? offset;
        if (news.notice) term.write(news.notice);
        if (news.status) (news.ended ? end : say)(news.status);
      };
      socket.onclose = ({ code }) => {
        if (ended) return;
        if (code === 4401) return signedOut();
        say("Reconnecting to the same shell…");
        setTimeout(reconnect, 1000);
      };
    };
    const signedOut = () => end("Closed: your sign-in has ended.");
    // A refused socket does not say why, but its address does.
    const reconnect = async () => {
      const answer = await fetch(box.dataset.socket, { signal: AbortSignal.timeout(longestSilence) }).catch(() => null);
      if (answer?.redirected) signedOut();
      else if (answer?.status >= 400 && answer.status < 500) end("Closed: this terminal can no longer be opened.");
      else connect();
    };
    let asked = 0;
    setInterval(() => {
      if (ended || !isOpen()) return;
      if (heard >= asked) {
        asked = Date.now();
        socket.send("");
      } else if (Date.now() - asked > longestSilence) {
        socket.onclose = socket.onmessage = null;
        socket.close();
        say("The server does not answer: what you typed last may be lost. Reconnecting to the same shell…");
        reconnect();
      }
    }, 2000);

    connect();
    term.onData((text) => (replaying && answer.test(text)) || send(new TextEncoder().encode(text)));
    term.onBinary((text) => send(Uint8Array.from(text, (c) => c.charCodeAt(0))));
    term.onResize(sendSize);
    new ResizeObserver(() => fit.fit()).observe(box);
    term.focus();
  };

  const replay = async () => {
    const response = await fetch(box.dataset.cast);
    if (!response.ok || response.redirected) throw new Error(response.statusText);
    const [header, ...events] = (await response.text()).trim().split("\n").map((line) => JSON.parse(line));
    const button = document.getElementById("terminal-play");
    const position = document.getElementById("terminal-position");
    const clock = (seconds) => new Date(seconds * 1000).toISOString().slice(11, 19).replace(/^00:/, "");
    const longestWait = 1.5;
    let shown = 0, timer;

    const show = (count) => {
      const from = count < shown ? 0 : shown;
      term.write((count < shown ? "\x1bc" : "") + events.slice(from, count).map((event) => event[2]).join(""));
      position.value = shown = count;
      say(events.length === 0 ? "Nothing was recorded." : `${clock(events[count - 1]?.[0] ?? 0)} of ${clock(events.at(-1)[0])}`);
    };
    const pause = () => {
      timer = clearTimeout(timer);
      button.textContent = "Play";
    };
    const play = () => {
      if (shown === events.length) return pause();
      button.textContent = "Pause";
      const wait = Math.min(events[shown][0] - (events[shown - 1]?.[0] ?? 0), longestWait);
      timer = setTimeout(() => (show(shown + 1), play()), wait * 1000);
    };

    term.resize(header.width, header.height);
    position.max = events.length;
    show(events.length);
    position.addEventListener("input", () => (pause(), show(position.valueAsNumber)));
    button.addEventListener("click", () => {
      if (timer) return pause();
      if (shown === events.length) show(0);
      play();
    });
  };

  if (box.dataset.socket) attach();
  else replay().catch(() => say("The recording could not be loaded. Reload the page."));
}
