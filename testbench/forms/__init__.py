"""Forms from JSON Schema.

A schema becomes a shape (`shapes`), a shape and a value become fields (`fields`), and the posted
fields become a value again (`posted`). An `Editor` holds a value as a form or as raw JSON.
"""
