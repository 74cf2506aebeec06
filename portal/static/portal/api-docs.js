// The API page: Swagger UI on the portal's OpenAPI document.

const root = document.getElementById("api-docs");

SwaggerUIBundle({
  domNode: root,
  url: root.dataset.schema,
  validatorUrl: null,
  requestInterceptor(request) {
    // Lets "Try it out" work with the browser's session.
    request.headers["X-CSRFToken"] = root.dataset.csrfToken;
    return request;
  },
});

// Swagger UI's dark colours wait for this class.
const darkMode = matchMedia("(prefers-color-scheme: dark)");
const followMode = () => document.documentElement.classList.toggle("dark-mode", darkMode.matches);
darkMode.addEventListener("change", followMode);
followMode();
