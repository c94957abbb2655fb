name: orders.refund
description: Decide on a refund, ask a manager if it is over $50, and pay it.

input_schema:
  type: object
  required: [order_id, complaint]
  properties:
    order_id: {type: string}
    complaint: {type: string}

# No model is given a tool here, and the approval step stands before the one that writes.
permissions: {write: allow}

steps:
  - id: order
    kind: tool
    tool: get_order
    arguments: {order_id: "{{ order_id }}"}

  - id: claim
    kind: model
    system_prompt_template: |
      Decide whether a complaint earns a refund. It does if the goods were damaged, wrong or
      missing, and the order was delivered at most 30 days ago. Give your reason in one sentence.
    user_prompt_template: |
      Order: {{ steps.order | tojson }}
      Complaint: {{ complaint }}
    output_schema:
      type: object
      required: [reason, eligible]
      additionalProperties: false
      properties:
        reason: {type: string}
        eligible: {type: boolean}

  - id: route
    kind: branch
    cases:
      - {when: "{{ not steps.claim.eligible }}", next: end}
      - {when: "{{ steps.order.total <= 50 }}", next: refund}

  - id: manager
    kind: approval
    message: "Refund ${{ steps.order.total }} for order {{ order_id }}? {{ steps.claim.reason }}"
    timeout_seconds: 259200 # three days
    on_reject: end

  - id: refund
    kind: tool
    tool: refund_order
    arguments: {order_id: "{{ order_id }}"}

output:
  refunded: "{{ steps.refund.amount if steps.refund else 0 }}"
  reason: "{{ (steps.manager and steps.manager.note) or steps.claim.reason }}"
