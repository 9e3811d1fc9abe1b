import { existsSync, readFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, onTestFinished, test } from 'vitest'
import { condaTool } from '../../scripts/pinned-tools.js'
import { Playground, REPOSITORY } from '../support/playground.ts'
import { freePort } from '../support/s3.ts'
import { serve } from '../support/servers.ts'
import { inTmux } from '../support/tmux.ts'

test("the Collector's own receiver takes spans over each protocol, with a header and compressed", async () => {
  const box = new Playground()
  const [http, grpc] = [await freePort(), await freePort()]
  const { type, until, tmux, screen } = await inTmux(box)
  // It takes a hangup for an order to reload.
  const pid = Number(tmux('display-message', '-p', '#{pane_pid}'))
  onTestFinished(() => void process.kill(pid, 'SIGKILL'))
  tmux('resize-window', '-x', '220', '-y', '50')
  type(
    `AUTH_TOKEN=let-me-in exec ${condaTool('otel-tui')} --disable-internal-metrics --host 127.0.0.1 --http ${http} --grpc ${grpc}`,
  )
  await expect.poll(() => fetch(`http://127.0.0.1:${http}`).then(() => 'listening', screen)).toBe('listening')
  for (const [protocol, program] of [
    ['http/protobuf', 'true'],
    ['http/json', 'pwd'],
    ['grpc', 'date'],
  ]) {
    Object.assign(box.env, {
      OTEL_EXPORTER_OTLP_ENDPOINT: `http://127.0.0.1:${protocol === 'grpc' ? grpc : http}`,
      OTEL_EXPORTER_OTLP_PROTOCOL: protocol,
      OTEL_EXPORTER_OTLP_HEADERS: 'Authorization=Bearer%20let-me-in',
      OTEL_EXPORTER_OTLP_COMPRESSION: 'gzip',
      OTEL_SERVICE_NAME: `by-${program}`,
    })
    box.ok('run', program)
    await until(new RegExp(`by-${program}.*run ${program}`))
  }
  expect(box.inside('printenv OTEL_EXPORTER_OTLP_HEADERS')).toBe('Authorization=pawl_placeholder_withheld\n')
  box.env.OTEL_EXPORTER_OTLP_HEADERS = ''
  box.ok('run', 'true')
  await expect.poll(() => box.pawl('status').stderr).toContain('traces were not sent')
})

test("steps are spans below their parents and the caller's span, without secrets, and only where variables ask", async () => {
  const box = new Playground(`${REPOSITORY}; echo A=1 > .env`, () => ({ MY_TOKEN: 'secret-value-1' }))
  const port = await serve(
    box,
    `server = http.createServer(async (request, reply) => {
    const body = Buffer.concat(await request.toArray())
    reply.statusCode = fs.existsSync('${box.root}/tried') ? 200 : 503
    if (reply.statusCode === 200) note(request.url + ' ' + body)
    fs.writeFileSync('${box.root}/tried', ''); reply.end() })`,
  )
  const seen = () => (existsSync(join(box.root, 'seen')) ? readFileSync(join(box.root, 'seen'), 'utf8') : '')
  const spans = () =>
    seen()
      .split('\n')
      .slice(0, -1)
      .flatMap((line) => JSON.parse(line.replace('/own/path ', '')).resourceSpans[0].scopeSpans[0].spans)
  const quiet = { ...box.env }
  const traced = {
    ...quiet,
    OTEL_EXPORTER_OTLP_TRACES_ENDPOINT: `http://127.0.0.1:${port}/own/path`,
    OTEL_EXPORTER_OTLP_PROTOCOL: 'http/json',
  }
  const [trace, caller] = ['a'.repeat(32), 'b'.repeat(16)]

  box.env = { ...traced, TRACEPARENT: `00-${trace}-${caller}-01` }
  box.pawl('run', 'sh', '-c', 'pawl check unit -- true; touch new; cat .env # secret-value-1')
  await expect.poll(spans).toHaveLength(2)
  const [check, run] = spans()
  expect(check).toMatchObject({ name: 'check unit', traceId: trace, parentSpanId: run.spanId })
  expect(run).toMatchObject({
    name: 'run sh',
    parentSpanId: caller,
    status: { code: 2 },
    events: [{ name: 'pawl.denied' }],
  })
  expect(run.attributes).toContainEqual({ key: 'pawl.changes', value: { intValue: 1 } })
  expect(seen()).not.toContain('secret-value')

  for (const env of [
    quiet,
    { ...traced, OTEL_SDK_DISABLED: 'TRUE' },
    { ...traced, OTEL_TRACES_EXPORTER: 'none' },
    { ...traced, OTEL_TRACES_SAMPLER: 'always_off' },
  ]) {
    box.env = env
    box.inside(`OTEL_SDK_DISABLED= OTEL_EXPORTER_OTLP_ENDPOINT=http://127.0.0.1:${port} pawl run true`)
  }
  box.env = traced
  box.ok('run', 'pwd')
  box.ok('apply')
  box.ok('daemon', 'stop')
  expect(spans().map(({ name }) => name)).toEqual(['check unit', 'run sh', 'run pwd', 'apply'])
})
