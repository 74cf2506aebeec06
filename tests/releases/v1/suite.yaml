.call: &call tools/call
listed:
  description: Every kind of list.
  request: {method: tools/list}
  expected_tools: [echo]
  min_tools: 2
prompts:
  request: {method: prompts/list}
  expected_prompts: [greet]
  min_prompts: 1
resources:
  request: {method: resources/list}
  expected_resources: ["notes://first"]
  min_resources: 1
echoed:
  request:
    method: *call
    params: {name: echo, arguments: {say: "{{word}}", pin: "{{pin}}"}}
  expected_response_fields: [content]
  expected_response_type: object
  max_ms: 600000
  assert:
    - {path: "$.content[0].text", equals: hello}
    - {path: "$.content[0].text", contains: ell}
    - {path: "$.content[0].text", matches: ^h}
    - {path: "$.content[0].text", schema: {type: string}}
    - {path: "$.absent", exists: false}
  save: {said: "$.content[0].text"}
saved:
  request:
    method: *call
    params: {name: echo, arguments: {say: "{{said}} again"}}
  expected_fields: [content]
  assert:
    - {path: "$.content[0].text", equals: hello again}
refused:
  request: {method: no/such/method}
  expect_error: -32601
