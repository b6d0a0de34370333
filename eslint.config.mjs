import js from "@eslint/js";
import globals from "globals";

export default [
  { ignores: [".venv/", "inspector/web/static/*.js", "inspector/views/audit_files/charts.js"] },
  js.configs.recommended,
  { languageOptions: { globals: globals.browser }, rules: { eqeqeq: "error", "prefer-const": "error" } },
];
