"""Tasks, as the gateway offers them: calls that go on after their request was answered.

The call runs through the call path as any other does, in the replica that took its request. So
its policies, masks and record need to know nothing of tasks. Each era words it in its own form.
"""
