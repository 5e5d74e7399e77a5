// CommonJS, so that NODE_PATH can point at the packages that come with eslint.
const { configs } = require("@eslint/js");
const globals = require("globals");

module.exports = [
  configs.recommended,
  {
    languageOptions: { globals: { ...globals.browser, ...globals.serviceworker } },
    rules: {
      eqeqeq: "error",
      "max-len": ["error", { code: 100 }],
      "max-lines-per-function": ["error", { max: 80 }],
      "no-eval": "error",
      "no-shadow": "error",
      "no-var": "error",
      "prefer-const": "error",
    },
  },
  {
    files: ["bindings/web/prelude.js"],
    languageOptions: { sourceType: "script" },
    rules: { "no-redeclare": "off", "no-var": "off" },
  },
  { files: ["tests/**", ".ci/**"], languageOptions: { globals: globals.node } },
];
