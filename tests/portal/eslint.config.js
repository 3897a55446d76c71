import js from "@eslint/js";
import globals from "globals";

// A test has code for the browser inside code for Node.
export default [js.configs.recommended, { languageOptions: { globals: { ...globals.browser, ...globals.node } } }];
