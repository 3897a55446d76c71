// Compiles the package twice, so that `import` and `require` each get code and types that match
// the copy of Connect and protobuf that they load themselves.

import { execFileSync } from "node:child_process";
import { rmSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { execPath } from "node:process";

const tsc = createRequire(import.meta.url).resolve("typescript/bin/tsc");

function compile(...flags) {
  execFileSync(execPath, [tsc, "--project", "tsconfig.build.json", ...flags], { stdio: "inherit" });
}

rmSync("dist", { recursive: true, force: true });
compile("--outDir", "dist/esm");
compile(
  ...["--outDir", "dist/cjs", "--module", "commonjs", "--moduleResolution", "node10"],
  ...["--esModuleInterop", "--noCheck"],
);
writeFileSync("dist/cjs/package.json", '{ "type": "commonjs" }\n');
