// The DNS server and the web server are the test's own, in a network namespace with no way out.
import { expect, test } from 'vitest'
import { ownNameServer, ownNetwork, serve } from '../support/servers.ts'
import { vmPlayground } from '../support/vm.ts'

const ADDRESS = '203.0.113.7'

test('a guest gets true answers, and a fork judges an inherited address by its name and its own rules', async () => {
  const box = vmPlayground()
  box.ok('daemon', 'stop')
  await ownNetwork(box, { 'listed.example': ADDRESS })
  const dns = await ownNameServer(box, { 'site.example': { A: [ADDRESS] } })
  await serve(box, "server = http.createServer((_, reply) => reply.end('hello'))", { host: ADDRESS, port: 80 })
  box.ok('rule', 'deny', '--host', 'denied.example')
  expect(box.inside('getent ahostsv4 site.example denied.example | grep STREAM; sleep 600 > /dev/null 2>&1 &')).toMatch(
    /^203\.0\.113\.7 .*\n198\.18\./,
  )
  expect(dns.asked()).toEqual(['site.example'])

  box.ok('fork', 'child')
  box.ok('rule', 'deny', '--host', 'site.example', '-w', 'child')
  box.ok('pause')
  const get = (name) => box.inside(`curl -s ${ADDRESS} || printf refused`, '-w', name)
  expect([get('default'), get('child')]).toEqual(['hello', 'refused'])
  expect(box.json('show', '-w', 'child').effects).toContainEqual(
    expect.objectContaining({ host: 'site.example:80', outcome: 'denied' }),
  )
})
