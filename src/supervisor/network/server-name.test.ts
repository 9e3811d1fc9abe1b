import { PassThrough } from 'node:stream'
import { connect } from 'node:tls'
import { expect, test } from 'vitest'
import { serverNameIn } from './server-name.ts'

function helloFor(servername: string | undefined): Promise<Buffer> {
  return new Promise((resolve) => {
    const socket = new PassThrough({ transform: (chunk) => resolve(chunk) })
    connect({ socket, servername })
  })
}

test('a name is read only once it has arrived whole', async () => {
  const request = Buffer.from('GET /?host:x HTTP/1.1\r\nX-Host: other\r\nhost: Site.example:8080\r\n')
  for (const bytes of [await helloFor('Site.example'), request]) {
    expect(serverNameIn(bytes)).toBe('site.example')
    for (let length = 5; length < bytes.length; length++) expect(serverNameIn(bytes.subarray(0, length))).toBeNull()
  }
})

test('other first words name no server', async () => {
  const texts = ['SSH-2.0-OpenSSH\r\n', 'GET / HTTP/1.0\r\n\r\nHost: in.the.body\r\n', '\x16\x03\x01\x00\x01x']
  for (const bytes of [await helloFor(undefined), ...texts.map((text) => Buffer.from(text))])
    expect(serverNameIn(bytes)).toBeUndefined()
})
