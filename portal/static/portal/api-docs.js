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
