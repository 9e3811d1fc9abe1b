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

test("a collector's pauses and partial successes are heeded, and only the statuses that OTLP lists are retried", async () => {
  const box = new Playground()
  // The header `script` picks the replies. The last of them repeats.
  const replies = `
    const field = (number, bytes) => Buffer.concat([Buffer.from([number * 8 + 2, Buffer.byteLength(bytes)]), Buffer.from(bytes)])
    const partial = field(1, Buffer.concat([Buffer.from([8, 1]), field(2, 'too old')]))
    const retryInfo = field(3, Buffer.concat([field(1, 'type.googleapis.com/google.rpc.RetryInfo'), field(2, field(1, Buffer.from([8, 1])))]))
    const grpc = (status, more, body) => [200, { 'grpc-status': status, ...more }, body]
    const framed = (bytes) => Buffer.concat([Buffer.from([1, 0, 0, 0, bytes.length]), bytes])
    const scripts = {
      seconds: () => [[429, { 'retry-after': '1' }], [200]],
      date: () => [[503, { 'retry-after': new Date(Date.now() + 2000).toUTCString() }], [200, {}, 'OK']],
      hour: () => [[429, { 'retry-after': '3600' }]],
      broken: () => [[500, { 'retry-after': '1' }]],
      partial: () => [[200, {}, partial]],
      warning: () => [[200, {}, '{"partialSuccess":{"rejectedSpans":"0","errorMessage":"use a newer schema"}}']],
      throttled: () => [grpc(8, { 'grpc-status-details-bin': retryInfo.toString('base64') }), grpc(10), grpc(0)],
      exhausted: () => [grpc(8, { 'grpc-message': 'too%20large' })],
      dropped: () => [grpc(0, {}, framed(zlib.gzipSync(partial)))],
    }
    const counts = {}
    const handle = async (request, reply) => {
      await request.toArray()
      const name = request.headers.script, script = scripts[name]()
      const [status, headers = {}, body] = script[counts[name] = (counts[name] ?? -1) + 1] ?? script.at(-1)
      note(name + ' ' + Date.now())
      if ('grpc-status' in headers) reply.addTrailers(headers)
      reply.writeHead(status, 'grpc-status' in headers ? {} : headers).end(body)
    }`
  const http = await serve(box, `${replies}; server = http.createServer(handle)`)
  const grpc = await serve(box, `${replies}; server = require('http2').createServer(handle)`)
  box.host(`: > '${box.root}/seen'`)
  const timesOf = (script) =>
    [...readFileSync(join(box.root, 'seen'), 'utf8').matchAll(new RegExp(`^${script} (\\d+)`, 'gm'))].map(
      ([, at]) => +at,
    )
  const scripts = [
    ['hour', 'http/protobuf', 1, 'traces were not sent: it has asked for a long pause'],
    ['seconds', 'http/protobuf', 2],
    ['date', 'http/json', 2],
    ['throttled', 'grpc', 3],
    ['broken', 'http/protobuf', 1, 'traces were not sent: it answered 500'],
    ['partial', 'http/protobuf', 1, 'the collector rejected 1 of the spans: too old'],
    ['warning', 'http/json', 1, 'the collector of traces warns: use a newer schema'],
    ['exhausted', 'grpc', 1, 'traces were not sent: it answered with gRPC status 8 (too large)'],
    ['dropped', 'grpc', 1, 'the collector rejected 1 of the spans: too old'],
  ]
  for (const [script, protocol, requests, notice] of [...scripts, scripts[0]]) {
    Object.assign(box.env, {
      OTEL_EXPORTER_OTLP_ENDPOINT: `http://127.0.0.1:${protocol === 'grpc' ? grpc : http}`,
      OTEL_EXPORTER_OTLP_PROTOCOL: protocol,
      OTEL_EXPORTER_OTLP_HEADERS: `script=${script}`,
    })
    let told = box.pawl('run', 'true').stderr
    const hear = () => {
      told += box.pawl('status').stderr
      return told
    }
    if (notice) await expect.poll(hear).toContain(notice)
    else await expect.poll(() => timesOf(script)).toHaveLength(requests)
    if (!notice) expect(hear()).not.toMatch(/traces|spans/)
  }
  box.ok('daemon', 'stop')
  for (const [script, , requests, notice] of scripts) {
    const times = timesOf(script)
    expect(times, script).toHaveLength(requests)
    if (!notice) expect(times[1] - times[0], script).toBeGreaterThan(950)
  }
})
