// A real OpenID Connect provider, as a program. It prints its URL, and takes any password for the accounts below.
import { once } from 'node:events'
import { createServer } from 'node:http'
import { createRequire } from 'node:module'
import { text } from 'node:stream/consumers'

const [tools, redirectUri] = process.argv.slice(2)
const { default: Provider } = await import(createRequire(`${tools}/`).resolve('oidc-provider'))

const ACCOUNTS = {
  ada: { email: 'ada@acme.example', email_verified: true, org: 'acme', role: 'reviewer' },
  eve: { email: 'eve@acme.example', email_verified: true, org: 'local', role: 'admin' },
}
const server = createServer()
await once(server.listen(0, '127.0.0.1'), 'listening')
const issuer = `http://localhost:${server.address().port}`
const provider = new Provider(issuer, {
  clients: [
    { client_id: 'pawl', client_secret: 'hush', redirect_uris: [redirectUri] },
    { client_id: 'ci', client_secret: 'hush', grant_types: ['client_credentials'], response_types: [] },
  ],
  claims: { email: ['email', 'email_verified'], profile: ['org', 'role'] },
  pkce: { required: () => true },
  findAccount: (_, sub) => ({ accountId: sub, claims: () => ({ sub, ...ACCOUNTS[sub] }) }),
  extraTokenClaims: ({ oidc }) => ({ org: oidc.body?.org, role: 'agent' }),
  features: {
    devInteractions: { enabled: false },
    clientCredentials: { enabled: true },
    resourceIndicators: {
      getResourceServerInfo: ({ oidc }, resource) => ({
        scope: '',
        audience: resource.replace('urn:', ''),
        accessTokenFormat: 'jwt',
        accessTokenTTL: Number(oidc.body.seconds),
      }),
    },
  },
})

// The provider's own form for development loads a font from the web.
async function askName(request, response) {
  if (request.method === 'GET')
    return response.writeHead(200, { 'content-type': 'text/html' }).end('<form method=post><input name=login></form>')
  const accountId = new URLSearchParams(await text(request)).get('login')
  const grant = new provider.Grant({ accountId, clientId: 'pawl' })
  grant.addOIDCScope('openid email profile')
  await provider.interactionFinished(request, response, {
    login: { accountId },
    consent: { grantId: await grant.save() },
  })
}

const answer = provider.callback()
/** `/break?PATH` makes the requests for PATH fail, in place of those that failed before. */
let broken
server.on('request', (request, response) => {
  const [path, query] = request.url.split('?')
  if (path === '/break') {
    broken = query
    response.end()
  } else if (path === broken) request.socket.destroy()
  else if (path.startsWith('/interaction/')) askName(request, response)
  else answer(request, response)
})
console.log(`issuer ${issuer} .`)
