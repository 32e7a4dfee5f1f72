// `onpar serve --demo` on a free port of loopback, and the system's Chromium.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { chmodSync, existsSync, mkdtempSync, openSync, readFileSync, rmSync } from "node:fs";
import { delimiter, join, resolve } from "node:path";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";

import { chromium } from "playwright-core";

export const ADMIN = "browser-admin-token-0123456789abcdef";

/** Calls the API below its projects. */
export async function asAdmin(server, method, path, content) {
  const body = typeof content === "string" ? content : JSON.stringify(content);
  const response = await fetch(`${server.url}/api/v1/projects${path}`, {
    method,
    body,
    headers: { authorization: `Bearer ${ADMIN}` },
  });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

export async function startServer(flags = ["--demo"], variables = {}) {
  const binary = resolve(
    fileURLToPath(new URL("../..", import.meta.url)),
    process.env.CARGO_TARGET_DIR ?? "target",
    "debug/onpar",
  );
  const folder = mkdtempSync("/tmp/onpar-browser-");
  chmodSync(folder, 0o755); // Postgres runs as another user when the tests run as root.
  const { PATH, LD_LIBRARY_PATH, ONPAR_POSTGRES_BIN } = process.env;
  const server = spawn(
    binary,
    ["serve", ...flags, "--listen", "127.0.0.1:0", "--data-dir", join(folder, "data")],
    {
      env: { PATH, LD_LIBRARY_PATH, ONPAR_POSTGRES_BIN, ONPAR_ADMIN_TOKEN: ADMIN, ...variables },
      stdio: ["ignore", "pipe", openSync(join(folder, "serve.log"), "w")],
    },
  );
  process.on("exit", () => server.kill());
  for await (const line of createInterface(server.stdout)) {
    const url = line.match(/^onpar is at (\S+)/)?.[1];
    if (!url) continue;
    const stop = async () => {
      server.kill();
      await once(server, "exit");
      rmSync(folder, { recursive: true });
    };
    // Pages say that they are pending until the demo's history is scored.
    while ((await (await fetch(`${url}/metrics`)).text()).includes("onpar_background_busy 1"))
      await sleep(200);
    return { url, stop };
  }
  throw new Error(`the server did not start: ${readFileSync(join(folder, "serve.log"))}`);
}

export function startBrowser() {
  const folders = (process.env.PATH ?? "").split(delimiter);
  const candidates = ["chromium", "chromium-browser", "google-chrome"].flatMap((name) =>
    folders.map((folder) => join(folder, name)),
  );
  const executablePath = process.env.CHROMIUM ?? candidates.find(existsSync);
  if (!executablePath) throw new Error("found no Chromium; install it, or name it in CHROMIUM");
  return chromium.launch({
    executablePath,
    args: ["--disable-gpu", "--disable-quic", "--no-proxy-server"],
  });
}
