import assert from "node:assert/strict";
import { after, before, test } from "node:test";

import { SCREENS, findings, inNewPage } from "./browsing.js";
import { ADMIN, asAdmin, startBrowser, startServer } from "./demo.js";

let server, browser;

before(async () => {
  server = await startServer();
  browser = await startBrowser();
});

after(async () => {
  await browser?.close();
  await server?.stop();
});

const withPage = (options, use) => inNewPage(browser, [server.url], options, use);

async function signIn(page, name) {
  await page
    .getByLabel("Token")
    .fill((await asAdmin(server, "POST", "/demo/tokens", { name, scope: "edit" })).token);
  await page.getByRole("button", { name: "Sign in" }).click();
}

/** Pages of one kind differ only in their ids and values. */
function kindOf(url) {
  const path = url.pathname.replace(/\/\d+$/, "/N").replace(/\/v2\.\d/, "/V");
  return `${path}?${[...new Set(url.searchParams.keys())].sort()}`;
}

for (const javaScriptEnabled of [true, false]) {
  test(`from the overview to a triage note, ${javaScriptEnabled ? "with" : "without"} JavaScript`, async () => {
    await withPage({ javaScriptEnabled }, async (page) => {
      await page.goto("/p/demo");
      await page.locator(".chart .s2 a.dot.last").click();
      assert.equal(await page.locator("h1").innerText(), "Why rocm/mi350 moved");
      await page.getByRole("link", { name: "Newly failing", exact: true }).click();
      await page
        .getByRole("link", { name: /test_paged_backward/ })
        .nth(Number(javaScriptEnabled))
        .click();

      const result = page.locator(".result").first();
      assert.match(await result.innerText(), /rocm\/mi350.*illegal memory access/s);
      assert.match(
        await result.getByRole("link", { name: "Job log" }).getAttribute("href"),
        /^https:\/\/ci\.example\.com/,
      );

      await page.getByRole("link", { name: "Triage" }).click();
      await page.getByRole("link", { name: "Sign in to triage" }).click();
      await signIn(page, "triager");
      assert.match(
        await page.locator(".alert").innerText(),
        /The note covers \d+ open gaps?\..*if failed, on rocm\/mi350/s,
      );
      await page.getByLabel("Reason").fill("Reads past the <last> page");
      await page.getByLabel("Ticket").fill("DEMO-77");
      await page.getByRole("button", { name: "Save the note" }).click();
      assert.match(
        await page.locator(".result").first().innerText(),
        /Reads past the <last> page.*DEMO-77.*by triager/s,
      );
      assert.deepEqual(
        (await page.context().cookies()).map(({ httpOnly }) => httpOnly),
        [true],
      );
    });
  });
}

test("a point shows its figures on focus, and the arrow keys walk the line", async () => {
  await withPage({}, async (page) => {
    await page.goto("/p/demo/trend");
    await page.locator(".chart .s1 a.dot.last").focus();
    const newest = await page.locator(".tip").textContent();
    assert.match(newest, /^rocm\/mi300: 9\d\.\d\d%\n[\d,]+ of [\d,]+ pass/);
    await page.keyboard.press("ArrowLeft");
    assert.notEqual(await page.locator(".tip").textContent(), newest);
  });
});

test("a cell of the matrix filters the list", async () => {
  await withPage({}, async (page) => {
    await page.goto("/p/demo/compare?platform=rocm/mi300");
    const cell = page.getByRole("link", {
      name: /passed on the baseline and skipped on the target/,
    });
    const count = await cell.innerText();
    await cell.click();
    assert.match(await page.locator(".pager").innerText(), new RegExp(`^${count} tests`));
    assert.deepEqual(
      new Set(
        await page
          .locator("#list tbody td:nth-child(2)")
          .allInnerTexts()
          .then((all) => all.map((text) => text.replace(/\W/g, ""))),
      ),
      new Set(["skipped"]),
    );
  });
});

test("a cell of the support matrix leads to its tests, and to the text that reruns them", async () => {
  await withPage({}, async (page) => {
    await page.goto("/p/demo/support");
    const cell = page.locator(".support .partial a").first();
    const [passed, all] = (await cell.locator("small").innerText()).split("/").map(Number);
    await cell.click();
    assert.match(await page.locator(".pager").innerText(), new RegExp(`^${all - passed} gaps?`));
    await page.getByRole("link", { name: "pytest", exact: true }).click();
    const ids = (await page.locator("pre.copy").textContent()).match(/^\S+\.py::\S+$/gm) ?? [];
    const leftOut = (await page.locator("main").innerText()).match(/left out (\d+) test/);
    assert.equal(ids.length + Number(leftOut?.[1] ?? 0), all - passed);

    await page.getByLabel("Query").fill("op:chol");
    await page.locator("#terms option[value='op:cholesky']").waitFor({ state: "attached" });
  });
});

for (const [screen, options] of Object.entries(SCREENS)) {
  test(`on a ${screen}, a point opens its own run, which leads to its neighbours and can be shared`, async () => {
    await withPage(
      { ...options, permissions: ["clipboard-read", "clipboard-write"] },
      async (page) => {
        await page.goto("/p/demo/trend?platform=rocm/mi300");
        const dots = page.locator(".chart a.dot:not(.off)");
        const links = await dots.evaluateAll((all) => all.map((dot) => dot.getAttribute("href")));
        const middle = links.length >> 1;
        await dots.nth(middle).scrollIntoViewIfNeeded();
        const { x, y, width, height } = await dots.nth(middle).locator("use").boundingBox();
        await (options.hasTouch
          ? page.touchscreen.tap(x + width / 2, y + height / 2)
          : page.mouse.click(x + width / 2, y + height / 2));
        await page.waitForURL(/movement/);
        assert.equal(page.url(), server.url + links[middle]);
        assert.equal(
          await page.getByRole("link", { name: "Next run" }).getAttribute("href"),
          links[middle + 1],
        );

        await page.goto("/p/demo/compare?platform=rocm/mi300");
        await page.getByRole("link", { name: "Share" }).click();
        await page.getByText("Pinned link copied").waitFor();
        await page.goto(await page.evaluate(() => navigator.clipboard.readText()));
        assert.equal(await page.locator(".side .tag").first().innerText(), "Pinned");
      },
    );
  });

  test(`on a ${screen}, an admin mends a refused form, and Back shows nothing private after signing out`, async () => {
    const name = `private-${screen}`;
    await asAdmin(server, "POST", "", { name, baseline: "cuda", private: true });
    await withPage(options, async (page) => {
      await page.goto(`/p/${name}/sign-in?next=/p/${name}/settings`);
      await page.getByLabel("Token").fill(ADMIN);
      await page.getByRole("button", { name: "Sign in" }).click();
      await page.getByLabel("Description").fill("Secret kernels");
      await page.getByLabel("Repository, for links").fill("nowhere");
      await page.getByRole("button", { name: "Save the settings" }).click();
      assert.match(await page.locator("[aria-invalid] + .fault").innerText(), /must be/);
      assert.deepEqual(await findings(page), []);
      await page.getByLabel("Repository, for links").fill("https://git.example.com/o/r");
      await page.getByRole("button", { name: "Save the settings" }).dblclick();
      await page.getByText("Saved.").waitFor();
      assert.equal(await page.getByLabel("Description").inputValue(), "Secret kernels");

      await page.getByRole("link", { name: "Subscriptions" }).click();
      assert.deepEqual(await findings(page), []);
      await page.getByRole("button", { name: "Sign out" }).click();
      await page.waitForURL("/");
      await page.goBack();
      assert.equal(await page.locator("h1").innerText(), "Not Found");
    });
  });
}

test("a fleet's pages fit both screens, and its tables keep their row names in sight", async () => {
  await asAdmin(server, "POST", "", { name: "fleet", baseline: "cuda", private: true });
  const targets = Array.from(
    { length: 50 },
    (_, number) => `${["rocm", "xpu"][number % 2]}/generated-${number}`,
  );
  for (const day of [1, 9]) {
    for (const [number, platform] of ["cuda", ...targets].entries()) {
      const result = (at) =>
        JSON.stringify({
          suite: `s${at % 3}`,
          name: `t${at}`,
          status: at < (number * day) % 7 ? "failed" : "passed",
        });
      const body = Array.from({ length: 30 }, (_, at) => result(at)).join("\n");
      await asAdmin(
        server,
        "POST",
        `/fleet/uploads?platform=${platform}&commit=c${day}&time=2026-01-0${day}`,
        body,
      );
    }
  }
  for (const [screen, options] of Object.entries(SCREENS)) {
    const signedIn = {
      extraHTTPHeaders: { authorization: `Bearer ${ADMIN}` },
      colorScheme: screen === "phone" ? "dark" : "light",
    };
    await withPage({ ...options, ...signedIn }, async (page) => {
      for (const path of ["/trend", "/support", ""]) {
        await page.goto(`/p/fleet${path}`);
        assert.deepEqual(await findings(page), []);
      }
      await page.locator(".heat td").last().scrollIntoViewIfNeeded();
      assert.ok((await page.locator(".heat tbody th").last().boundingBox()).x >= 0);
      for (const platform of [targets[0], targets[49]])
        await page.getByLabel(platform, { exact: true }).check();
      await page.getByRole("button", { name: "Draw together" }).click();
      await page.waitForURL(/trend/);
      assert.equal(await page.locator(".chart .series").count(), 2);
    });
  }
});

test("an offered rule is previewed before it is saved", async () => {
  await withPage({}, async (page) => {
    await page.goto("/p/demo/sign-in?next=/p/demo/compare?platform=rocm/navi31");
    await signIn(page, "editor");
    await page.getByText("The whole of test_graphs is absent from default").click();
    await page.getByRole("link", { name: "Try it in the rules" }).click();
    assert.match(
      await page.locator("#preview").innerText(),
      /rocm\/navi31.*missed \d+ → 0.*35 tests excluded/s,
    );
    assert.deepEqual(await findings(page), []);
  });
});

test("every kind of page has whole links, fits a phone, and has no finding in either theme", async () => {
  await withPage({}, async (page) => {
    const queue = ["/", "/p/demo/search?q=conv+empty"].map((path) => new URL(path, server.url));
    const [kinds, inspected, faults] = [new Set(), new Set(), []];
    for (const url of queue) {
      const response = await fetch(url);
      const html = await response.text();
      if (!response.ok) faults.push(`${response.status} at ${url}`);
      if (
        !response.headers.get("content-type").startsWith("text/html") ||
        url.pathname.startsWith("/api/")
      )
        continue;

      for (const [, href] of html
        .replace(/&(#38|amp);/g, "&")
        .matchAll(/ (?:href|src)="(\/[^"#]*)/g)) {
        const link = new URL(href, server.url);
        // Each further filter makes a new kind, so only those of the plainer pages are followed.
        if (
          kinds.has(kindOf(link)) ||
          (url.searchParams.size > 1 && link.searchParams.size > url.searchParams.size)
        )
          continue;
        kinds.add(kindOf(link));
        queue.push(link);
      }
      const layout = kindOf(new URL(url.pathname.replace(/demo-\w+/, "demo"), url));
      if (inspected.has(layout)) continue;
      inspected.add(layout);
      await page.goto(url.href);
      for (const [colorScheme, width] of [
        ["light", 1440],
        ["dark", 375],
      ]) {
        await page.emulateMedia({ colorScheme });
        await page.setViewportSize({ width, height: 800 });
        faults.push(...(await findings(page)));
      }
    }
    assert.deepEqual(faults, []);
    assert.ok(inspected.size >= 20, `only ${[...inspected]} were reached`);
  });
});
