// What every test does with a page.

import assert from "node:assert/strict";

import axe from "axe-core";

export const SCREENS = {
  desktop: { viewport: { width: 1440, height: 900 } },
  phone: { viewport: { width: 390, height: 844 }, hasTouch: true },
};

/** Runs `use` on a new page. Fails on a console error, or on a request outside `origins`. */
export async function inNewPage(browser, origins, options, use) {
  const context = await browser.newContext({ baseURL: origins[0], ...options });
  const [page, faults] = [await context.newPage(), []];
  page.setDefaultTimeout(120_000);
  // A page that refuses a form or a visitor has a status that says so.
  const isRefusal = (message) =>
    message.location().url === page.url() || /status of (400|403|422)/.test(message.text());
  page.on(
    "console",
    (message) =>
      message.type() === "error" &&
      !(/status of 4/.test(message.text()) && isRefusal(message)) &&
      faults.push(`${page.url()}: ${message.text()}`),
  );
  page.on("pageerror", (error) => faults.push(`${page.url()}: ${error}`));
  await context.route(
    (url) => !origins.includes(url.origin),
    (route) => (faults.push(`asked for ${route.request().url()}`), route.abort()),
  );
  await use(page);
  await context.close();
  assert.deepEqual(faults, []);
}

/** What axe-core finds, and whether the page is wider than its window. */
export async function findings(page) {
  await page.evaluate(axe.source);
  const { violations } = await page.evaluate(() => window.axe.run({ resultTypes: ["violations"] }));
  const found = violations.map(
    ({ id, nodes }) => `${page.url()}: ${id} at ${nodes[0].html.slice(0, 160)}`,
  );
  const isTooWide = await page.evaluate(() => document.documentElement.scrollWidth > innerWidth);
  return isTooWide
    ? [...found, `${page.url()} is wider than ${page.viewportSize().width}px`]
    : found;
}
