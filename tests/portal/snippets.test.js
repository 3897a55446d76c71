// Each language's snippet, as the page shows it, on requests that the server has signed.

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { createHmac } from "node:crypto";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";

import { suite } from "./browser.js";
import { receiver, until } from "./server.js";

/** A file, its command, and what makes a program of the snippet. That takes five arguments for each request. */
const PROGRAMS = {
  "Node.js": ["a.mjs", ["node"], (code) => `${code}
    for (let a = process.argv.slice(2); a.length; a = a.slice(5))
      console.log(+verify(a[0], { "webhook-id": a[1], "webhook-timestamp": a[2], "webhook-signature": a[3] }, Buffer.from(a[4], "hex")));`],
  Python: ["a.py", ["python3"], (code) => `${code}\nimport sys\nfor s, i, t, g, b in zip(*[iter(sys.argv[1:])] * 5):
    print(int(verify(s, {"webhook-id": i, "webhook-timestamp": t, "webhook-signature": g}, bytes.fromhex(b))))`],
  Go: ["a.go", ["go", "run"], (code) => `${code.replace("import (", 'import ("os"; "fmt"; "encoding/hex"')}
    func main() { for a := os.Args[1:]; len(a) > 0; a = a[5:] {
      body, _ := hex.DecodeString(a[4])
      fmt.Println(map[bool]int{true: 1}[verify(a[0], http.Header{"Webhook-Id": {a[1]}, "Webhook-Timestamp": {a[2]}, "Webhook-Signature": {a[3]}}, body)]) } }`],
  Java: ["A.java", ["java"], (code) => code.replace(/}\s*$/, `public static void main(String[] a) throws Exception { for (int i = 0; i < a.length; i += 5) {
    var headers = java.util.Map.of("webhook-id", a[i + 1], "webhook-timestamp", a[i + 2], "webhook-signature", a[i + 3]);
    System.out.println(verify(a[i], headers::get, java.util.HexFormat.of().parseHex(a[i + 4])) ? 1 : 0); } } }`)],
  PHP: ["a.php", ["php"], (code) => `${code}
    foreach (array_chunk(array_slice($argv, 1), 5) as $a)
      echo (int) verify($a[0], ['Webhook-Id' => $a[1], 'Webhook-Timestamp' => $a[2], 'Webhook-Signature' => $a[3]], hex2bin($a[4])), "\\n";`],
  Ruby: ["a.rb", ["ruby"], (code) => `${code}
    ARGV.each_slice(5) { |s, i, t, g, b| puts verify(s, { "webhook-id" => i, "webhook-timestamp" => t, "webhook-signature" => g }, [b].pack("H*")) ? 1 : 0 }`],
};

suite()("each snippet takes a real request, and refuses a changed or a stale one", async ({ server, page, owner, open }) => {
  const to = await receiver();
  const { id, secret } = await server.add(owner, { url: to.url });
  const text = "a secret from another sender!";
  await server.call("EndpointService/RotateSecret", { id, secret: text });
  await server.emit(owner, { data: { name: "Zoë 🙂" } });
  const { headers, body } = await until("the request", () => to.requests[0]);
  const [event, time, signature] = ["id", "timestamp", "signature"].map((it) => headers[`webhook-${it}`]);
  const stale = `v1,${createHmac("sha256", text).update(`${event}.1000.${body}`).digest("base64")}`;
  const hex = Buffer.from(body).toString("hex");
  const requests = [
    [secret, event, time, signature, hex],
    [text, event, time, signature, hex],
    [secret, event, time, signature, `${hex}20`],
    [secret, "other", time, signature, hex],
    [text, event, "1000", stale, hex],
    [secret, event, "soon", "", hex],
  ];

  await open(`endpoints/${id}`);
  assert.deepEqual(await page.locator(".tabs label").allTextContents(), Object.keys(PROGRAMS));
  const folder = mkdtempSync(join(tmpdir(), "hooklane-"));
  try {
    for (const [language, [file, [command, ...flags], program]] of Object.entries(PROGRAMS)) {
      await page.getByRole("radio", { name: language }).check();
      writeFileSync(join(folder, file), program(await page.locator("#snippets pre:visible").textContent()));
      const { stdout } = await promisify(execFile)(command, [...flags, file, ...requests.flat()], { cwd: folder });
      assert.equal(stdout.replaceAll("\n", ""), "110000", language);
    }
  } finally {
    rmSync(folder, { recursive: true });
  }
});
