"""The fuzzer, which calls tools with generated arguments and reports what breaks them."""
