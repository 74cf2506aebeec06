"""What the fuzzer has found, and the case of a suite that each finding becomes."""

import re
from dataclasses import dataclass

from registry.lib.jsontext import JsonObject
from testbench.fuzzing.faults import Fault
from testbench.variables import escaped


@dataclass(frozen=True)
class Finding:
    tool: str
    fault: Fault
    arguments: JsonObject
    # False if the same arguments did no harm a second time.
    recurs: bool = True

    @property
    def case_name(self) -> str:
        return re.sub(r"\W+", "_", f"{self.tool} {self.fault.kind}").strip("_")[-60:]

    def as_case(self, tool_name: str = "") -> JsonObject:
        """Write a suite's case, which passes once the tool gives a result or an orderly error."""
        params = escaped({"name": tool_name or self.tool, "arguments": self.arguments})
        return {
            "description": f"The fuzzer found: {self.fault.kind}",
            "request": {"method": "tools/call", "params": params},
            "expect_orderly": True,
        }
