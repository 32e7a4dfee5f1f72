// Comforts only: every page works without this script.

/** Shows a chart point's figures at once, on hover and on focus. A title would need a mouse. */
function addTips() {
  const tip = document.createElement("div");
  tip.className = "tip";
  tip.hidden = true;
  tip.setAttribute("aria-hidden", "true");
  document.body.append(tip);

  for (const dot of document.querySelectorAll(".chart .dot")) {
    const title = dot.querySelector("title");
    const text = title?.textContent ?? "";
    title?.remove();
    dot.setAttribute("aria-label", text);
    if (dot.tagName !== "a") dot.setAttribute("role", "img");
    const show = () => {
      tip.textContent = text;
      tip.hidden = false;
      const box = (dot.querySelector("use") ?? dot).getBoundingClientRect();
      const left = Math.min(
        box.left + box.width / 2 - tip.offsetWidth / 2,
        innerWidth - tip.offsetWidth - 24,
      );
      tip.style.left = `${Math.max(8, left) + scrollX}px`;
      tip.style.top = `${box.top + scrollY - tip.offsetHeight - 6}px`;
    };
    for (const event of ["pointerenter", "focus"]) dot.addEventListener(event, show);
    for (const event of ["pointerleave", "blur"])
      dot.addEventListener(event, () => (tip.hidden = true));
  }
}

/** Tab stops once on each line of a chart, and the arrow keys walk along it. */
function addChartKeys() {
  for (const line of document.querySelectorAll(".chart .series")) {
    const dots = /** @type {SVGElement[]} */ ([...line.querySelectorAll("a.dot")]);
    dots.forEach((dot, index) => {
      dot.tabIndex = index === dots.length - 1 ? 0 : -1;
      dot.addEventListener("keydown", (event) => {
        const next = { ArrowLeft: index - 1, ArrowRight: index + 1, Home: 0, End: dots.length - 1 }[
          event.key
        ];
        if (next === undefined) return;
        event.preventDefault();
        dots[next]?.focus();
      });
    });
  }
}

function addCopyButtons() {
  if (!navigator.clipboard) return;
  for (const block of document.querySelectorAll("pre.copy")) {
    const button = document.createElement("button");
    button.type = "button";
    button.className = "copier";
    button.textContent = "Copy";
    button.addEventListener("click", async () => {
      await navigator.clipboard.writeText(block.textContent ?? "");
      button.textContent = "Copied";
      setTimeout(() => (button.textContent = "Copy"), 1500);
    });
    block.before(button);
  }
}

/** Offers keys and values for the last term of a query, as it is typed. */
function addSuggestions() {
  const box = document.querySelector("input.query");
  if (!(box instanceof HTMLInputElement)) return;
  let asking = new AbortController();
  box.addEventListener("input", async () => {
    asking.abort();
    asking = new AbortController();
    try {
      const answer = await fetch(
        `${box.dataset.suggest}?${new URLSearchParams({ text: box.value })}`,
        asking,
      );
      const queries = /** @type {string[]} */ (await answer.json());
      box.list?.replaceChildren(...queries.map((query) => new Option("", query)));
    } catch {
      // A newer request replaced this one, or the server is away.
      // The box works without suggestions.
    }
  });
}

/** Without script, the link opens the pinned page, whose address can then be copied. */
function addSharing() {
  const link = document.querySelector("a.share");
  if (!navigator.clipboard || !(link instanceof HTMLAnchorElement)) return;
  link.addEventListener("click", async (event) => {
    event.preventDefault();
    await navigator.clipboard.writeText(link.href);
    link.textContent = "Pinned link copied";
    setTimeout(() => (link.textContent = "Share"), 1500);
  });
}

function addSearchKey() {
  document.addEventListener("keydown", (event) => {
    const isTyping =
      event.target instanceof Element && event.target.matches("input, textarea, select");
    if (event.key !== "/" || isTyping || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    document.getElementById("find")?.focus();
  });
}

addTips();
addChartKeys();
addCopyButtons();
addSuggestions();
addSharing();
addSearchKey();
