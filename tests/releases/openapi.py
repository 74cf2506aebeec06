"""What an OpenAPI document promises its clients, whatever its components are called."""


class Contract:
    def __init__(self, document):
        self._schemas = document["components"]["schemas"]
        # Operations, parameters, replies, members, types and enum values, each as a path.
        self.offers = set()
        # The parameters and members without which a request is refused.
        self.demands = set()
        for url, operations in document["paths"].items():
            for method, operation in operations.items():
                self._add_operation((f"{method.upper()} {url}",), operation)

    def new_demands(self, later):
        """What the later contract requires in a place that this one has, and this one does not."""
        return {path for path in later.demands - self.demands if path[:-1] in self.offers}

    def _add_operation(self, path, operation):
        self.offers.add(path)
        for parameter in operation.get("parameters", []):
            place = (*path, f"{parameter['in']} parameter {parameter['name']}")
            self._add_schema(place, parameter["schema"])
            if parameter.get("required"):
                self.demands.add(place)
        bodies = {"request": operation.get("requestBody", {}), **operation["responses"]}
        for name, body in bodies.items():
            self.offers.add((*path, name))
            for media_type, content in body.get("content", {}).items():
                self._add_schema((*path, name, media_type), content["schema"])

    def _add_schema(self, path, schema):
        self.offers.add(path)
        if "$ref" in schema:
            self._add_schema(path, self._schemas[schema["$ref"].rpartition("/")[2]])
        for keyword in ("allOf", "anyOf", "oneOf"):
            for part in schema.get(keyword, []):
                self._add_schema(path, part)
        if "type" in schema:
            self.offers.add((*path, f"type {schema['type']}"))
        self.offers |= {(*path, f"value {value!r}") for value in schema.get("enum", [])}
        for name, member in schema.get("properties", {}).items():
            self._add_schema((*path, name), member)
        for keyword in ("items", "additionalProperties"):
            if schema.get(keyword) and isinstance(schema[keyword], dict):
                self._add_schema((*path, keyword), schema[keyword])
        if path[1] == "request":
            self.demands |= {(*path, name) for name in schema.get("required", [])}
