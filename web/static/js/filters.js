// Lists that follow their filters. From the first key until its answer, a list is
// inert and faded, so that nobody takes it for the answer. If none comes it is
// hidden behind the error, and asked for again. A form fires "listed" when that is over.
{
  const retryAfter = 2000;
  const isFilter = (element) => element?.matches?.("form[hx-get]");
  const listOf = (form) => document.querySelector(form.getAttribute("hx-target"));
  const queryOf = (form) => new URLSearchParams(new FormData(form)).toString();
  const errorOf = (form) => document.getElementById(`${listOf(form).id}-error`);

  const retries = new Map();
  const ask = (form) => form.dispatchEvent(new Event("submit", { cancelable: true }));
  const wait = (form) => {
    clearTimeout(retries.get(form));
    listOf(form).inert = true;
  };

  const fail = (form, text, retry) => {
    const list = listOf(form);
    if (!errorOf(form)) list.before(Object.assign(document.createElement("p"), { id: `${list.id}-error`, className: "callout bad", role: "alert" }));
    const said = retry ? `${text} Trying again…` : text;
    if (errorOf(form).textContent !== said) errorOf(form).textContent = said;
    list.hidden = true;
    if (retry) retries.set(form, setTimeout(ask, retryAfter, form));
  };

  document.addEventListener("input", ({ target }) => isFilter(target.form) && wait(target.form));

  document.addEventListener("htmx:config:request", ({ target: form, detail: { ctx } }) => {
    if (!isFilter(form)) return;
    wait(form);
    ctx.asked = queryOf(form);
    // Filters that are not set stay out of the URL.
    for (const [name, value] of [...ctx.request.body]) if (value === "") ctx.request.body.delete(name);
  });

  document.addEventListener("htmx:after:request", (event) => {
    const { target: form, detail: { ctx } } = event;
    if (!isFilter(form) || ctx.hx.redirect) return;
    const page = new DOMParser().parseFromString(ctx.text, "text/html");
    const { status } = ctx.response;
    const current = ctx.asked === queryOf(form);
    if (current && status === 200 && page.getElementById(listOf(form).id)) return;
    event.preventDefault();
    if (!current) return;
    // The page has become another, such as that of a sandbox that is gone.
    if (status === 200) return location.assign(ctx.request.action);
    fail(form, page.querySelector("#error > p, .file .empty > p")?.textContent ?? `The server answered with error ${status}.`, status >= 500);
  });

  document.addEventListener("htmx:error", (event) => {
    const { target: form, detail: { ctx } } = event;
    if (isFilter(form) && ctx.asked === queryOf(form)) fail(form, "There are no results yet: the server cannot be reached.", true);
  });

  document.addEventListener("htmx:finally:request", ({ target: form, detail: { ctx } }) => {
    if (!isFilter(form) || ctx.status !== "swapped") return;
    errorOf(form)?.remove();
    if (ctx.asked === queryOf(form)) form.dispatchEvent(new Event("listed", { bubbles: true }));
    else listOf(form).inert = true;
  });

  // Someone may have typed before the scripts had loaded.
  addEventListener("load", () => {
    const changed = (field) => (field.options ? field.selectedIndex > 0 && !field.selectedOptions[0].defaultSelected : field.value !== field.defaultValue);
    for (const form of document.querySelectorAll("form[hx-get]")) if ([...form.querySelectorAll("input, select")].some(changed)) ask(form);
  });
}
