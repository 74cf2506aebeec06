from testbench.calls.calling import CALL_TOOL
from testbench.calls.curl import CurlBuilder
from testbench.variables import Variables


def test_secrets_with_similar_names_get_shell_variables_of_their_own():
    builder = CurlBuilder()
    variables = Variables({}, {"a.b": "first", "A-B": "second"}, "")
    placeholders = builder.without_secrets(variables).secret
    command = builder.for_api("http://portal", CALL_TOOL, {"arguments": dict(placeholders)})
    assert builder.variables_to_set(command) == ["SECRET_A_B", "SECRET_A_B_2", "KEY"]
