import js from "@eslint/js";
import { defineConfig, globalIgnores } from "eslint/config";
import globals from "globals";

export default defineConfig([
  globalIgnores([".tools", "bin", "dist"]),
  js.configs.recommended,
  { files: ["internal/admin/page/**"], languageOptions: { globals: globals.browser } },
  { files: ["examples/**", "test/**"], languageOptions: { globals: globals.nodeBuiltin } },
]);
