// Signing in through a real OpenID Connect provider, on loopback.

import assert from "node:assert/strict";
import { generateKeyPairSync, sign } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { after, before, test } from "node:test";

import Provider from "oidc-provider";

import { SCREENS, findings, inNewPage } from "./browsing.js";
import { asAdmin, startBrowser, startServer } from "./demo.js";

const ACCOUNTS = {
  member: { email: "Member@example.com", email_verified: true },
  porter: { email: "porter@example.org", email_verified: true, groups: ["porting"] },
  outsider: { email: "outsider@not-example.com", email_verified: true },
  unverified: { email: "unverified@example.com", email_verified: false },
  misaddressed: { email: "misaddressed@example.com", email_verified: true },
};
const { privateKey } = generateKeyPairSync("rsa", { modulusLength: 2048 });

let server, browser, listener, issuer;

/** Signs the ID token of the account `misaddressed` again, for another client. */
async function misaddress(context, next) {
  await next();
  const [head, payload] = context.body?.id_token?.split(".") ?? [];
  const claims = payload && JSON.parse(Buffer.from(payload, "base64url"));
  if (claims?.sub !== "misaddressed") return;
  const signed = `${head}.${Buffer.from(JSON.stringify({ ...claims, aud: "another-client" })).toString("base64url")}`;
  context.body.id_token = `${signed}.${sign("sha256", Buffer.from(signed), privateKey).toString("base64url")}`;
}

/** The provider's own page, on which an account signs in and consents at once. */
async function interact(provider, request, response) {
  if (request.method === "GET") {
    return response
      .setHeader("content-type", "text/html")
      .end('<link rel="icon" href="data:,"><form method="post"><input name="account"></form>');
  }
  const accountId = new URLSearchParams(await text(request)).get("account");
  const grant = new provider.Grant({ accountId, clientId: "onpar" });
  grant.addOIDCScope("openid email groups");
  return provider.interactionFinished(request, response, {
    login: { accountId },
    consent: { grantId: await grant.save() },
  });
}

before(async () => {
  listener = createServer().listen(0, "127.0.0.1");
  await once(listener, "listening");
  issuer = `http://127.0.0.1:${listener.address().port}`;
  const flags = [
    "--login-issuer",
    issuer,
    "--login-client-id",
    "onpar",
    "--login-scopes",
    "email,groups",
  ];
  server = await startServer(flags, { ONPAR_LOGIN_CLIENT_SECRET: "a secret" });
  const provider = new Provider(issuer, {
    clients: [
      {
        client_id: "onpar",
        client_secret: "a secret",
        redirect_uris: [`${server.url}/sign-in/callback`],
      },
    ],
    jwks: { keys: [privateKey.export({ format: "jwk" })] },
    cookies: { keys: ["for tests"] },
    pkce: { required: () => true },
    claims: { email: ["email", "email_verified"], groups: ["groups"] },
    features: { devInteractions: { enabled: false } },
    ttl: { Interaction: 600, Session: 600, Grant: 600, AccessToken: 600, IdToken: 600 },
    findAccount: (_, id) => ({ accountId: id, claims: () => ({ sub: id, ...ACCOUNTS[id] }) }),
  });
  provider.use(misaddress);
  const answer = provider.callback();
  listener.on("request", (request, response) =>
    request.url.startsWith("/interaction/")
      ? interact(provider, request, response)
      : answer(request, response),
  );
  await asAdmin(server, "POST", "", { name: "team", baseline: "cuda", private: true });
  await asAdmin(server, "PUT", "/team/roles", {
    roles: [
      { who: "@example.com", scope: "read" },
      { who: "group:porting", scope: "edit" },
    ],
  });
  browser = await startBrowser();
});

after(async () => {
  await browser?.close();
  await server?.stop();
  listener?.close();
});

const withPage = (options, use) => inNewPage(browser, [server.url, issuer], options, use);

async function chooseAccount(page, account) {
  await page.locator("[name=account]").fill(account);
  await page.keyboard.press("Enter");
  await page.waitForURL((url) => url.origin === server.url);
}

for (const [screen, options] of Object.entries(SCREENS)) {
  test(`on a ${screen}, a group's member signs in, and a change records who made it`, async () => {
    await withPage(options, async (page) => {
      await page.goto("/p/team/rules");
      await page.getByRole("link", { name: "Sign in" }).click();
      assert.deepEqual(await findings(page), []);
      await page.getByRole("link", { name: "Sign in with your team's account" }).click();
      await chooseAccount(page, "porter");
      await page.getByLabel("onpar.toml").fill(`# From a ${screen}`);
      await page.getByRole("button", { name: "Save" }).click();
      await page.getByText("by porter@example.org").first().waitFor();
      const { text, changed } = await asAdmin(server, "GET", "/team/rules");
      assert.deepEqual([text, changed.by], [`# From a ${screen}`, "porter@example.org"]);
      await page.getByRole("button", { name: "Sign out" }).click();
      await page.waitForURL("/");
      assert.equal((await page.request.get("/p/team")).status(), 404);
    });
  });
}

test("a domain gives its role and no more, and a foreign return address is not followed", async () => {
  await withPage({}, async (page) => {
    await page.goto(`/p/team/sign-in/provider?next=${issuer}/elsewhere`);
    await chooseAccount(page, "member");
    assert.equal(page.url(), `${server.url}/p/team`);
    assert.equal(await page.locator(".account span").innerText(), "member@example.com");
    assert.equal((await page.request.get("/p/team/settings")).status(), 403);
  });
});

const REFUSED = [
  ["a wrong state", "member", "state", /not begun in this browser/],
  ["a wrong nonce", "member", "nonce", /nonce/i],
  ["a wrong audience", "misaddressed", null, /audience/i],
  ["an unverified email address", "unverified", null, /not verified your email/],
  ["a person without a role", "outsider", null, /has no role/],
];
for (const [what, account, changed, cause] of REFUSED) {
  test(`${what} is refused`, async () => {
    await withPage({}, async (page) => {
      const start = await page.request.get("/p/team/sign-in/provider", { maxRedirects: 0 });
      const url = new URL(start.headers().location);
      if (changed) url.searchParams.set(changed, "another");
      await page.goto(url.href);
      await chooseAccount(page, account);
      assert.match(await page.locator("main").innerText(), cause);
      assert.equal((await page.request.get("/p/team")).status(), 404);
    });
  });
}
