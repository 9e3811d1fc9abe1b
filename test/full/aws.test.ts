// S3 and AssumeRole are MinIO's. A mock stands for single sign-on, web identity and the metadata services. It is also
// the proxy, so a request that is meant for AWS ends there.
import { hash } from 'node:crypto'
import { once } from 'node:events'
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs'
import { createServer } from 'node:http'
import { dirname, join, relative as relativePath } from 'node:path'
import { expect, onTestFinished, test } from 'vitest'
import { Playground, REPOSITORY } from '../support/playground.ts'
import { KEYS, startS3 } from '../support/s3.ts'
import { ownNetwork } from '../support/servers.ts'

const { accessKeyId, secretAccessKey } = KEYS
const FIXED = `aws_access_key_id = ${accessKeyId}\naws_secret_access_key = ${secretAccessKey}`
const ROLE = 'role_arn = arn:aws:iam::123456789012:role/uploader'
const inAnHour = () => new Date(Date.now() + 3_600_000).toISOString()

async function setUp() {
  const box = new Playground(`${REPOSITORY}; echo 'artifacts: s3://bucket' > pawl.yaml`)
  const { relay } = await startS3(box)
  box.ok('trust')
  const asked = []
  const answers = {
    '/token': () => ({ accessToken: 'renewed', expiresIn: 3600 }),
    '/federation/credentials': ({ headers }) =>
      headers['x-amz-sso_bearer_token'] === 'renewed' && {
        roleCredentials: { ...KEYS, sessionToken: 'mock', expiration: Date.parse(inAnHour()) },
      },
    '/latest/api/token': () => 'token',
    '/latest/meta-data/iam/security-credentials/': () => 'machine',
    '/latest/meta-data/iam/security-credentials/machine': () => answers['/container'](),
    '/container': () => ({
      AccessKeyId: accessKeyId,
      SecretAccessKey: secretAccessKey,
      Token: 'mock',
      Expiration: inAnHour(),
    }),
    '/': (_request, body) =>
      body.includes('WebIdentityToken=a-jwt') &&
      `<AssumeRoleWithWebIdentityResponse><AssumeRoleWithWebIdentityResult><Credentials><AccessKeyId>${accessKeyId}</AccessKeyId>
      <SecretAccessKey>${secretAccessKey}</SecretAccessKey><SessionToken>mock</SessionToken><Expiration>${inAnHour()}</Expiration>
      </Credentials></AssumeRoleWithWebIdentityResult></AssumeRoleWithWebIdentityResponse>`,
  }
  const mock = { asked, s3: () => undefined }
  const server = createServer(async (request, reply) => {
    const [path] = request.url.split('?')
    const body = Buffer.concat(await request.toArray())
    asked.push(path)
    if (path.startsWith('/bucket')) {
      const [status, code] = mock.s3(request) ?? [200]
      return reply
        .writeHead(status)
        .end(code ? `<Error><Code>${code}</Code></Error>` : '<List><IsTruncated>false</IsTruncated></List>')
    }
    const answer = answers[path]?.(request, String(body))
    reply.writeHead(answer ? 200 : 401).end(typeof answer === 'string' ? answer : JSON.stringify(answer || {}))
  }).on('connect', ({ url }, socket) => {
    asked.push(url)
    socket.end('HTTP/1.1 403 Forbidden\r\n\r\n')
  })
  await once(server.listen(0, '127.0.0.1'), 'listening')
  onTestFinished(() => void server.close().closeAllConnections())
  const [minio, own] = [relay.port, server.address().port].map((port) => `http://127.0.0.1:${port}`)
  const { AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY, AWS_ENDPOINT_URL, ...rest } = box.env
  const base = { ...rest, https_proxy: own, AWS_EC2_METADATA_SERVICE_ENDPOINT: own, AWS_PROFILE: 'work' }
  const write = (path, text) => {
    mkdirSync(dirname(join(box.home, path)), { recursive: true })
    writeFileSync(join(box.home, path), text, { mode: 0o700 })
  }
  /** Runs pawl with this ~/.aws/config. Returns its error, if any, and the key ids that MinIO's S3 saw. */
  const using = async (config, env = {}, args = ['artifact', 'ls']) => {
    write('.aws/config', config)
    box.env = { ...base, ...env }
    asked.length = 0
    const ids = new Set()
    relay.reset((bytes) => void ids.add(/Credential=(\w+)\/\d+\/[\w-]+\/s3\//.exec(bytes.toString('latin1'))?.[1]))
    const { status, stderr } = await box.start(box.bin, args).ended
    return { stderr: status === 0 ? '' : stderr, ids: [...ids].filter(Boolean) }
  }
  return { box, mock, minio, own, write, using }
}

test("a profile's endpoint and keys are those that the AWS CLI would use", async () => {
  const { box, mock, minio, own, write, using } = await setUp()
  const works = { stderr: '', ids: [accessKeyId] }
  const services = `[services local]\ns3 =\n  endpoint_url = ${minio}\nsts =\n  endpoint_url = ${minio}\n`
  const work = `${services}[profile work]\nservices = local\n`
  expect(await using(`${work}endpoint_url = ${own}\n${FIXED}`)).toEqual(works)
  expect(mock.asked).toEqual([])
  const upper = `[profile work]\nendpoint_url = ${minio}\n${FIXED.replace(/^\w+/gm, (key) => key.toUpperCase())}`
  expect(await using(upper, { AWS_PROFILE: '', AWS_DEFAULT_PROFILE: 'work' })).toEqual(works)

  const role = `${work}${ROLE}\nsource_profile = base\n[profile base]\n${FIXED}`
  expect(await using(role, {}, ['artifact', 'put', 'numbers'])).toEqual({
    stderr: '',
    ids: [expect.stringMatching(/^[A-Z\d]{20}$/)],
  })
  expect(await using(role, { AWS_ACCESS_KEY_ID: accessKeyId, AWS_SECRET_ACCESS_KEY: secretAccessKey })).toEqual(works)

  // Without endpoints, the requests are for AWS, through the caller's proxy.
  await using(role.replace('services = local', 'region = eu-west-1'))
  expect(mock.asked).toContain('sts.eu-west-1.amazonaws.com:443')

  // MinIO would refuse the mock's session tokens, so the mock is S3 too from here on.
  const mocked = `[profile work]\nendpoint_url = ${own}\n`
  const startUrl = 'https://portal.invalid/start'
  const sso = `${mocked}sso_session = corp\nsso_account_id = 1\nsso_role_name = r
[sso-session corp]\nsso_start_url = ${startUrl}\nsso_region = eu-west-1`
  expect((await using(sso)).stderr).toContain('aws sso login')
  const token = { accessToken: 'old', expiresAt: new Date(0), refreshToken: 'r', clientId: 'c', clientSecret: 's' }
  write(`.aws/sso/cache/${hash('sha1', 'corp', 'hex')}.json`, JSON.stringify(token))
  write('jwt', 'a-jwt')
  mock.s3 = ({ headers }) => (headers['x-amz-security-token'] === 'mock' ? undefined : [403, 'InvalidToken'])
  for (const [config, env, first] of [
    [sso, {}, '/token'],
    [`${mocked}${ROLE}\nweb_identity_token_file = ${box.home}/jwt`, {}, '/'],
    [mocked, { AWS_WEB_IDENTITY_TOKEN_FILE: `${box.home}/jwt`, AWS_ROLE_ARN: ROLE.slice(11) }, '/'],
    [mocked, { AWS_CONTAINER_CREDENTIALS_FULL_URI: `${own}/container` }, '/container'],
    [mocked, { AWS_EC2_METADATA_DISABLED: 'false' }, '/latest/api/token'],
  ]) {
    expect((await using(config, env)).stderr, config).toBe('')
    expect([mock.asked[0], mock.asked.at(-1)]).toEqual([first, '/bucket/'])
  }

  // A mistake never leads to another server, or to the machine's own role.
  for (const [config, message, env = { AWS_EC2_METADATA_DISABLED: 'false' }] of [
    ['[profile other]\nregion = x', 'there is no AWS profile work'],
    [`[profile work]\nservices = absent\n${FIXED}`, '[services absent], which is missing'],
    [`${mocked}${ROLE}\n${FIXED}`, 'needs either source_profile or credential_source'],
    [`${mocked}${ROLE}\nsource_profile = work\nmfa_serial = 1\n${FIXED}`, 'needs an MFA code'],
    [
      `${mocked}credential_process = echo locked >&2 && false a-secret`,
      'failed; run that program by itself to see why\n',
    ],
    [
      `${mocked}${ROLE}\nsource_profile = b\n[profile b]\ncredential_process = echo locked >&2 && false`,
      'to see why\n',
    ],
    [`${mocked}${ROLE}\nweb_identity_token_file = jwt`, '"jwt" must be an absolute path'],
    [`${mocked}${ROLE}\nsource_profile = b\n[profile b]\n${ROLE}\nweb_identity_token_file = jwt`, 'an absolute path'],
    [`${mocked}${ROLE}\ncredential_source = Ec2InstanceMetadata`, 'AWS_EC2_METADATA_DISABLED is set', {}],
    [mocked, 'there are no credentials', {}],
  ]) {
    const { stderr } = await using(config, env)
    expect(stderr).toContain(message)
    expect(stderr).not.toMatch(/locked|a-secret/)
    expect(mock.asked).toEqual([])
  }
})

test('keys are kept until they near their expiry or S3 refuses them, and a conflicting write is retried', async () => {
  const { box, mock, own, write, using } = await setUp()
  write(
    'keys',
    `#!/bin/sh\npwd -P >> ~/runs; printf '{"Version":1,"AccessKeyId":"key%s","SecretAccessKey":"s","Expiration":"%s"}' \\
      $(wc -l < ~/runs) $(date -ud "$LASTS" +%FT%T.%3NZ)`,
  )
  const config = `[profile work]\nendpoint_url = ${own}\ncredential_process = ${box.home}/keys`
  const idOf = ({ headers }) => /Credential=(\w+)/.exec(headers.authorization)[1]
  const writes = []
  const faults = [
    [409, 'ConditionalRequestConflict'],
    [400, 'ExpiredToken'],
  ]
  mock.s3 = (request) => {
    if (!request.headers['if-none-match']) return undefined
    writes.push(`${request.url} ${idOf(request)}`)
    return faults.shift()
  }
  expect((await using(config, { LASTS: '1 hour' }, ['artifact', 'put', 'numbers'])).stderr).toBe('')
  expect(writes).toEqual(['key1', 'key1', 'key2'].map((id) => `/bucket/numbers/1.json ${id}`))

  const relative = { PWD: box.project, AWS_CONFIG_FILE: relativePath(box.project, join(box.home, '.aws/config')) }
  // The pauses between six tries add up to more than half of these keys' life.
  mock.s3 = (request) => (idOf(request) === 'key3' ? [503, 'SlowDown'] : undefined)
  expect((await using(config, { LASTS: '4 seconds', ...relative })).stderr).toBe('')
  // The program never runs in the project, whose code it might load.
  expect(readFileSync(join(box.home, 'runs'), 'utf8')).toBe('/\n'.repeat(4))

  const idAfter = async (text, status = 200) => {
    let id = ''
    mock.s3 = (request) => {
      id = idOf(request)
      return status === 200 ? undefined : [status, 'InvalidAccessKeyId']
    }
    await using(text, { LASTS: '1 hour' })
    return id
  }
  expect([await idAfter(config), await idAfter(config, 403), await idAfter(config)]).toEqual(['key2', 'key2', 'key5'])
  expect(await idAfter(`${config}\nregion = eu-west-1`)).toBe('key6')
})

test('a command that outlives its daemon does not fall back to other keys', async () => {
  const box = new Playground(`${REPOSITORY}; echo 'artifacts: s3://bucket' > pawl.yaml`)
  // Such a fallback would ignore the variables that keep tests away from AWS.
  await ownNetwork(box, {})
  box.ok('trust')
  box.inside('mkfifo /tmp/go /tmp/out; (read _ < /tmp/go; pawl artifact ls > /tmp/out 2>&1) > /dev/null 2>&1 &')
  await box.crash(box.json('daemon', 'status').pid)
  expect(box.inside('echo > /tmp/go; cat /tmp/out')).toContain('lost with the daemon that started it')
})
