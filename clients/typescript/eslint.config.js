import js from "@eslint/js";
import { defineConfig } from "eslint/config";
import typescript from "typescript-eslint";

const jestGlobals = ["afterAll", "beforeAll", "beforeEach", "expect", "jest", "test"];

export default defineConfig(
  { ignores: ["dist", "src/gen"] },
  js.configs.recommended,
  {
    files: ["**/*.ts", "**/*.cts"],
    extends: [typescript.configs.strictTypeChecked],
    languageOptions: { parserOptions: { projectService: true } },
  },
  {
    files: ["jest/*.js"],
    languageOptions: {
      sourceType: "commonjs",
      globals: Object.fromEntries([...jestGlobals, "AbortController"].map((it) => [it, "readonly"])),
    },
  },
);
