// Checks the layout of the templates. It is no formatter, because none knows askama's syntax, and
// moving whitespace between inline elements changes a page.

import { readFileSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

const TEMPLATES = fileURLToPath(new URL("../../templates", import.meta.url));
const MAX_COLUMNS = 100;

/** Elements that must begin their line. Inline markup, such as a link in a sentence, need not. */
const BLOCK_ELEMENTS = `
  head body header nav main footer section aside div p pre h1 h2 h3 ul ol li dl dt dd
  table thead tbody tfoot tr th td figure figcaption details summary
  form fieldset legend input textarea select option datalist button
  g line polyline path rect use text`
  .trim()
  .split(/\s+/);
const BLOCK_AFTER_OTHER_TEXT = new RegExp(`\\S.*<(${BLOCK_ELEMENTS.join("|")})(?=[\\s>{]|$)`);
const CONTROL_AFTER_OTHER_TEXT = /\S.*\{%[-+~]? (for|match|when|let|macro)\b/;

/** Returns what is wrong with one line of a template. */
function faultsOf(line) {
  const faults = [];
  if ([...line].length > MAX_COLUMNS) {
    faults.push(`the line is over ${MAX_COLUMNS} columns`);
  }
  if (/\t|\s$/.test(line)) {
    faults.push("the line has a tab, or ends in a space");
  }
  const element = line.match(BLOCK_AFTER_OTHER_TEXT);
  if (element) {
    faults.push(`<${element[1]}> must begin a line`);
  }
  const control = line.match(CONTROL_AFTER_OTHER_TEXT);
  if (control) {
    faults.push(`{% ${control[1]} %} must begin a line`);
  }
  return faults;
}

const files = readdirSync(TEMPLATES, { recursive: true });
for (const file of files.filter((name) => /\.(html|svg|xml)$/.test(name))) {
  const lines = readFileSync(join(TEMPLATES, file), "utf8").split("\n");
  for (const [index, line] of lines.entries()) {
    for (const fault of faultsOf(line)) {
      console.error(`templates/${file}:${index + 1}: ${fault}`);
      process.exitCode = 1;
    }
  }
}
