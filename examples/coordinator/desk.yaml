name: support.desk
description: Answer a customer's message, with a researcher and a writer to delegate to.

input_schema:
  type: object
  required: [message]
  properties:
    message: {type: string, minLength: 1}

output_schema:
  type: object
  required: [reply, needs_a_person]
  additionalProperties: false
  properties:
    reply: {type: string}
    needs_a_person: {type: boolean}

kbs: [handbook]
limits: {turns: 8, tokens: 100000}

steps:
  - id: desk
    kind: coordinator
    system_prompt_template: |
      You run a shop's support desk. Have the researcher find the facts for each thing that the
      customer asks, then have the writer word the reply. Where the handbook has no answer, a
      person must take over.
    user_prompt_template: "{{ message }}"
    specialists:
      - name: researcher
        purpose: Finds what the shop's handbook says on one question.
        system_prompt_template: |
          Search the knowledge base "handbook", and report only what it says.
        tools: [kb.search]

      - name: writer
        purpose: Words a reply to the customer from the facts that it is given.
        system_prompt_template: |
          Write a short, friendly reply from the facts in your task, and add none.
          The customer wrote: {{ message }}
        skills:
          - prompt: desk.apology
            description: How to word a reply when the shop is at fault.
