// Relative times stay fresh by the server's clock, in the words of format.go,
// and show the reader's own time zone on hover.
{
  const skew = Date.parse(document.body.dataset.now) - Date.now();
  const units = [["y", 365 * 86400], ["d", 86400], ["h", 3600], ["min", 60], ["s", 1]];

  const relative = (seconds) => {
    const size = Math.abs(seconds);
    if (seconds <= 0 && size < 45) return "just now";
    const [unit, length] = units.find(([, length]) => size >= length * 0.98) ?? units.at(-1);
    const span = `${Math.max(1, Math.round(size / length))} ${unit}`;
    return seconds < 0 ? `${span} ago` : `in ${span}`;
  };

  setInterval(() => {
    if (document.hidden) return;
    for (const time of document.querySelectorAll("time[data-relative]")) {
      const text = relative((Date.parse(time.dateTime) - Date.now() - skew) / 1000);
      if (time.textContent !== text) time.textContent = text;
    }
  }, 5000);

  document.addEventListener("pointerover", ({ target }) => {
    if (!target.matches("time[data-relative]") || target.title.includes("\n")) return;
    const moment = new Date(target.dateTime);
    if (moment.getTimezoneOffset() === 0) return;
    target.title = `${moment.toLocaleString(undefined, { dateStyle: "medium", timeStyle: "long" })}\n${target.title}`;
  });
}
