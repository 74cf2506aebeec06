"""Forms from JSON Schema: schema → shape, shape and value → fields, posted fields → value."""
