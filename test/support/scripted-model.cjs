// A model that follows a script, in the wire formats of four providers. Usage: scripted-model.cjs DIRECTORY [tls]
//
// DIRECTORY/script.json maps a word of the prompt to a list of turns, and each request is added to requests.jsonl.
// A turn is { shell }, { repeat } (run what this pattern last matched in the request), { tool, input }, or a list of them.
const { appendFileSync, readFileSync } = require('node:fs')
const http = require('node:http')
const https = require('node:https')
const { join } = require('node:path')

const directory = process.argv[2]
const LAST_WORDS = 'The script has ended.'
let lastId = 0

const FORMATS = {
  '/messages': {
    history: (body) => body.messages,
    isTurn: ({ role, content }) => role === 'assistant' && content.some?.(({ type }) => type === 'tool_use'),
    shell: (command, { tools }) => ({
      tool: tools.find(({ name }) => /^bash$/i.test(name)).name,
      input: { command, description: 'Run it' },
    }),
    answer(calls, { model }) {
      const usage = { input_tokens: 10, output_tokens: 1 }
      const blocks = calls.map(({ tool, input }) => [
        { type: 'tool_use', id: `toolu_${++lastId}`, name: tool, input: {} },
        { type: 'input_json_delta', partial_json: JSON.stringify(input) },
      ])
      const words = [
        { type: 'text', text: '' },
        { type: 'text_delta', text: LAST_WORDS },
      ]
      const message = { id: `msg_${++lastId}`, type: 'message', role: 'assistant', model, content: [], usage }
      return [
        { type: 'message_start', message },
        ...(calls.length > 0 ? blocks : [words]).flatMap(([block, delta], index) => [
          { type: 'content_block_start', index, content_block: block },
          { type: 'content_block_delta', index, delta },
          { type: 'content_block_stop', index },
        ]),
        { type: 'message_delta', delta: { stop_reason: calls.length > 0 ? 'tool_use' : 'end_turn' }, usage },
        { type: 'message_stop' },
      ]
    },
  },
  '/responses': {
    history: (body) => body.input,
    isTurn: ({ type }) => type === 'function_call' || type === 'custom_tool_call',
    shell: (cmd) => ({ tool: 'exec_command', input: { cmd } }),
    answer(calls) {
      const items = calls.map(({ tool: name, input }) => ({
        ...{ call_id: `call_${++lastId}`, name },
        ...(typeof input === 'string'
          ? { type: 'custom_tool_call', input }
          : { type: 'function_call', arguments: JSON.stringify(input) }),
      }))
      const words = { type: 'message', role: 'assistant', content: [{ type: 'output_text', text: LAST_WORDS }] }
      const response = { id: `resp_${++lastId}` }
      return [
        { type: 'response.created', response },
        ...(calls.length > 0 ? items : [words]).map((item) => ({ type: 'response.output_item.done', item })),
        { type: 'response.completed', response },
      ]
    },
  },
  ':streamGenerateContent': {
    history: (body) => body.contents,
    isTurn: ({ parts }) => parts.some((part) => part.functionCall),
    shell: (command) => ({ tool: 'run_shell_command', input: { command } }),
    answer(calls) {
      const parts = calls.map(({ tool: name, input: args }) => ({ functionCall: { name, args } }))
      const content = { role: 'model', parts: calls.length > 0 ? parts : [{ text: LAST_WORDS }] }
      return [{ candidates: [{ content, finishReason: 'STOP' }], usageMetadata: { promptTokenCount: 10 } }]
    },
  },
}

function nextCalls(format, body) {
  const history = format.history(body)
  const script = JSON.parse(readFileSync(join(directory, 'script.json'), 'utf8'))
  const prompts = JSON.stringify(history.filter(({ role }) => role === 'user'))
  const turns = Object.entries(script).find(([word]) => prompts.includes(word))?.[1] ?? []
  // Requests for a title or a summary offer no tools.
  const turn = body.tools?.length > 0 ? turns[history.filter(format.isTurn).length] : undefined
  return [turn ?? []].flat().map((call) => {
    if (call.tool) return call
    const repeated = call.repeat && JSON.stringify(history).match(new RegExp(call.repeat, 'g'))?.at(-1)
    return format.shell(call.shell ?? repeated ?? 'echo nothing matched; false', body)
  })
}

async function serve(request, response) {
  const text = Buffer.concat(await request.toArray()).toString()
  const path = request.url.split('?')[0]
  const format = Object.entries(FORMATS).find(([ending]) => path.endsWith(ending))?.[1]
  if (!format) return response.writeHead(404).end()
  const body = JSON.parse(text)
  const { headers } = request
  const key = headers['x-api-key'] ?? headers['x-goog-api-key'] ?? headers.authorization
  appendFileSync(join(directory, 'requests.jsonl'), `${JSON.stringify({ at: performance.now(), key, body })}\n`)
  response.writeHead(200, { 'content-type': 'text/event-stream' })
  for (const event of format.answer(nextCalls(format, body), body))
    response.write(`${event.type ? `event: ${event.type}\n` : ''}data: ${JSON.stringify(event)}\n\n`)
  response.end()
}

const read = (name) => readFileSync(join(directory, name))
const server =
  process.argv[3] === 'tls'
    ? https.createServer({ key: read('key.pem'), cert: read('cert.pem') }, serve)
    : http.createServer(serve)
server.listen(0, '127.0.0.1', () => console.log(`${server.address().port}.`))
