import js from "@eslint/js";
import globals from "globals";

const markup = "Users' text must stay text: build elements with h().";

export default [
  { ignores: [".venv*/", "build/"] },
  js.configs.recommended,
  {
    languageOptions: { globals: globals.browser },
    rules: {
      eqeqeq: ["error", "always", { null: "ignore" }],
      "no-shadow": "error",
      "no-var": "error",
      "prefer-const": "error",
      "no-restricted-properties": [
        "error",
        ...["innerHTML", "outerHTML", "insertAdjacentHTML"].map((property) => ({
          property,
          message: markup,
        })),
      ],
    },
  },
];
