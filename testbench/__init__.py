"""The home of the Test Bench. It may use the gateway and the registry."""
