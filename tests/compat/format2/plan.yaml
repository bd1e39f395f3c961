# Exported from run parallel-plan.finished.
# Run it with: planrail run --plan THIS_FILE --set NAME=VALUE
version: 1
goal: "Order {{item}} and {{item_2}} from the best supplier, and tell the {{person}}."
inputs:
  item: rose
  item_2: lily
  person: florist
steps:
  - id: rose
    tool: quote
    args:
      item: "{{item}}"
  - id: lily
    tool: quote
    args:
      item: "{{item_2}}"
  - id: order_rose
    tool: order
    args:
      item: "{{item}}"
    after:
      - rose
  - id: order_lily
    tool: order
    args:
      item: "{{item_2}}"
    after:
      - lily
  - id: tell
    tool: notify
    args:
      person: "{{person}}"
    after:
      - order_rose
      - order_lily
# The model words the answer. To run with no model, check that this holds for any input and uncomment it:
# output: "Found {{lily}}, {{rose}}."
