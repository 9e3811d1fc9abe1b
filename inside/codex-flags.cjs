// Prints the flags for Codex, quoted for the shell. Codex skips a hook unless it is given that hook's hash, and only it
// can work those out. The user's own hooks stay as trusted or untrusted as they were.
// Usage: codex-flags.cjs PROGRAM JSON, where JSON is
// { settings: ['NAME=TOML'], servers?: [NAME], hook: PATH, switches: { overrides: ['NAME=TOML'], profile?: NAME } }
const { spawn } = require('node:child_process')
const { existsSync, readFileSync } = require('node:fs')
const { createInterface } = require('node:readline')

const PATIENCE_MS = 60_000
const [program, given] = process.argv.slice(2)
const { settings, servers, hook, switches } = JSON.parse(given)
const asFlags = (all) => all.flatMap((setting) => ['-c', setting])

/** The server that is asked takes no `--profile`. */
function switchOfProfile() {
  const path = `${process.env.CODEX_HOME || `${process.env.HOME}/.codex`}/${switches.profile}.config.toml`
  const text = switches.profile && existsSync(path) ? readFileSync(path, 'utf8') : ''
  const value = /(?:^|[{,])\s*(?:features\.)?(?:codex_)?hooks\s*=\s*(true|false)/m.exec(text)?.[1]
  return value ? [`features.hooks=${value}`] : []
}

async function ask() {
  const codex = spawn(program, [...asFlags([...settings, ...switchOfProfile(), ...switches.overrides]), 'app-server'], {
    stdio: ['pipe', 'pipe', 'ignore'],
    timeout: PATIENCE_MS,
  })
  // The shell says so, when it comes to start the program.
  codex.on('error', () => process.exit())
  const send = (message) => codex.stdin.write(`${JSON.stringify(message)}\n`)
  codex.stdin.on('error', () => {})
  send({ id: 'hello', method: 'initialize', params: { clientInfo: { name: 'pawl', version: '1' } } })
  send({ method: 'initialized' })
  send({ id: 'hooks', method: 'hooks/list', params: { cwds: [process.cwd()] } })
  send({ id: 'config', method: 'config/read', params: { cwd: process.cwd() } })
  const answers = {}
  for await (const line of createInterface({ input: codex.stdout })) {
    const { id, result } = line.startsWith('{') ? JSON.parse(line) : {}
    answers[id] = result
    if ('hooks' in answers && 'config' in answers) codex.stdin.end()
  }
  return answers
}

ask().then(({ hooks, config }) => {
  if (servers && !config) {
    console.error('pawl: Codex did not list its MCP servers, so they cannot be limited')
    process.exit(125)
  }
  const own = (hooks?.data[0].hooks ?? []).filter(
    ({ source, command }) => source === 'sessionFlags' && command?.startsWith(`${hook} `),
  )
  const wanted = settings.filter((setting) => setting.startsWith('hooks.')).length
  // The user's `hooks.state` would replace the trust that is given here.
  const taken = switches.overrides.some((each) => /^\s*hooks\.state\s*=/.test(each)) ? 0 : own.length
  if (taken < wanted) {
    const [which, how] = taken === 0 ? ["codex's hooks", 'will'] : ["some of codex's hooks", 'may']
    const cause = hooks ? 'are switched off by its settings or flags' : 'could not be set up'
    console.error(`pawl: ${which} ${cause}, so its tool calls ${how} not be steps of their own`)
  }
  const trusted = own.map(({ key, currentHash }) => `${JSON.stringify(key)}={trusted_hash="${currentHash}"}`)
  const others = Object.keys((servers && config.config.mcp_servers) ?? {}).filter((name) => !servers.includes(name))
  const flags = asFlags([
    ...settings,
    `hooks.state={${trusted}}`,
    ...others.map((name) => `mcp_servers.${name}.enabled=false`),
  ])
  console.log(flags.map((flag) => `'${flag.replaceAll("'", "'\\''")}'`).join(' '))
})
