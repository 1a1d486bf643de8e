// Copying, menus, dialogs and forms. Listeners are on the document, so they
// also serve whatever a live update brings.
"use strict";
{
  let toastTimer;
  const toast = (text) => {
    const box = document.getElementById("toast");
    if (!box) return;
    box.textContent = text;
    clearTimeout(toastTimer);
    toastTimer = setTimeout(() => (box.textContent = ""), 2000 + 40 * text.length);
  };
  toast(document.getElementById("toast")?.textContent ?? "");

  // The clipboard API is missing over plain HTTP, other than on localhost.
  const copy = async (text) => {
    if (navigator.clipboard) return navigator.clipboard.writeText(text);
    const fill = (event) => {
      event.clipboardData.setData("text/plain", text);
      event.preventDefault();
    };
    document.addEventListener("copy", fill, { once: true });
    if (!document.execCommand("copy")) throw new Error("refused");
  };

  document.addEventListener("click", ({ target }) => {
    const button = target.closest("[data-copy], [data-copy-link]");
    if (!button) return;
    copy(button.dataset.copy ?? location.href).then(
      () => toast(button.dataset.copied ?? "Copied"),
      () => toast("The browser did not allow copying. Select the text instead."),
    );
  });

  const openMenus = () => document.querySelectorAll("details.menu[open]");
  document.addEventListener("click", ({ target }) => {
    for (const menu of openMenus()) {
      if (!menu.contains(target) || target.closest("[commandfor], [data-copy]")) menu.open = false;
    }
  });
  document.addEventListener("keydown", ({ key }) => {
    if (key !== "Escape") return;
    for (const menu of openMenus()) {
      menu.open = false;
      menu.querySelector("summary").focus();
    }
  });

  // Browsers from before 2026 do not open dialogs by themselves.
  if (!("commandForElement" in HTMLButtonElement.prototype)) {
    document.addEventListener("click", ({ target }) => {
      const button = target.closest("[commandfor]");
      const dialog = document.getElementById(button?.getAttribute("commandfor"));
      if (dialog?.open) dialog.close();
      else dialog?.showModal();
    });
  }

  // This page answers a form: reloading it must not send that again.
  if (document.body.dataset.address) history.replaceState(null, "", document.body.dataset.address + location.hash);

  // A dialog that was refused comes back open, and only a script can make it modal.
  for (const dialog of document.querySelectorAll("dialog[open]")) {
    dialog.removeAttribute("open");
    dialog.showModal();
  }

  // A form that changes something is sent once, and its button shows the wait.
  document.addEventListener("submit", (event) => {
    if (event.defaultPrevented || event.target.getAttribute("method") !== "post") return;
    if (event.submitter?.hasAttribute("aria-busy")) event.preventDefault();
    event.submitter?.setAttribute("aria-busy", "true");
  });
  addEventListener("pageshow", () => {
    for (const button of document.querySelectorAll("button[aria-busy]")) button.removeAttribute("aria-busy");
  });

  // Filters that are not set stay out of the URL.
  document.addEventListener("htmx:config:request", ({ target, detail: { ctx } }) => {
    if (!target.matches("form.filters")) return;
    for (const [name, value] of [...ctx.request.body]) if (value === "") ctx.request.body.delete(name);
  });

  document.addEventListener("click", (event) => {
    if (!event.target.closest("[data-back]") || history.length < 2) return;
    event.preventDefault();
    history.back();
  });

  // On a phone the current section may lie beyond the edge of its strip.
  for (const link of document.querySelectorAll(":is(.sections, .tabs) [aria-current]")) {
    const strip = link.parentElement;
    strip.scrollLeft = link.offsetLeft - strip.offsetLeft - (strip.clientWidth - link.offsetWidth) / 2;
  }
}
