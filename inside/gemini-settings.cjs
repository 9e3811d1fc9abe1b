// No flag gives Gemini CLI hooks. So they go into the workspace's copy of the user's settings while it runs, and the
// briefing into that of its global context, which outlasts a compaction and reaches subagents.
// Usage: gemini-settings.cjs add|remove FILE, where FILE has { directory, hooks, mcpServers?, briefing, isPrivate, skipsTrust }
const fs = require('node:fs')
const { dirname } = require('node:path')

const [verb, file] = process.argv.slice(2)
const { directory, hooks, mcpServers, briefing, isPrivate, skipsTrust } = JSON.parse(fs.readFileSync(file, 'utf8'))
// The original outlasts a session that was killed, and is shared by sessions that overlap.
const [SETTINGS, CONTEXT, ORIGINAL] = ['settings.json', 'GEMINI.md', '.settings-before-pawl'].map(
  (name) => `${directory}/${name}`,
)
const BLOCK = /\n?<!-- pawl -->[\s\S]*<!-- \/pawl -->\n/

const read = (path) => (fs.existsSync(path) ? fs.readFileSync(path, 'utf8') : null)
const write = (path, text) => (text === null ? fs.rmSync(path, { force: true }) : fs.writeFileSync(path, text))
const withoutComments = (text) => text.replace(/("(?:\\.|[^"\\])*")|\/\/.*|\/\*[\s\S]*?\*\//g, '$1')
const parse = (text) => JSON.parse(withoutComments(text ?? '').trim() || '{}')
const format = (settings) => `${JSON.stringify(settings, undefined, 2)}\n`

/** A session that was killed has left its own behind. */
function withoutOwnHooks(settings) {
  for (const [event, [own]] of Object.entries(hooks)) {
    const others = settings.hooks?.[event]?.filter((each) => JSON.stringify(each) !== JSON.stringify(own))
    if (others) settings.hooks[event] = others.length > 0 ? others : undefined
  }
  return settings
}

/** Gemini CLI itself complains of a file that it cannot read. */
function parseFile(path) {
  try {
    return parse(read(path)) ?? {}
  } catch {
    return {}
  }
}

/** Undefined for a folder that it is going to ask about. */
function isTrusted(layers) {
  const { env } = process
  if (env.GEMINI_RESTRICTED_MODE === 'true') return false
  if (skipsTrust || env.GEMINI_CLI_TRUST_WORKSPACE === 'true') return true
  if (env.GEMINI_CLI_TRUST_WORKSPACE === 'false') return false
  if (layers.map((layer) => layer.security?.folderTrust?.enabled).findLast((on) => on !== undefined) === false)
    return true
  const covers = (folder) =>
    `${process.cwd()}/`.startsWith(`${fs.existsSync(folder) ? fs.realpathSync(folder) : folder}/`.replace('//', '/'))
  const [nearest] = Object.entries(parseFile(env.GEMINI_CLI_TRUSTED_FOLDERS_PATH || `${directory}/trustedFolders.json`))
    .filter(([path, level]) => covers(level === 'TRUST_PARENT' ? dirname(path) : path))
    .sort(([a], [b]) => b.length - a.length)
  return nearest && nearest[1] !== 'DO_NOT_TRUST'
}

/** What keeps Gemini CLI from running the hooks that are added to the user's `settings`. */
function hooksOffBy(settings) {
  const { env } = process
  const systemPath = env.GEMINI_CLI_SYSTEM_SETTINGS_PATH || '/etc/gemini-cli/settings.json'
  const defaults = parseFile(env.GEMINI_CLI_SYSTEM_DEFAULTS_PATH || `${dirname(systemPath)}/system-defaults.json`)
  const system = parseFile(systemPath)
  if (isTrusted([defaults, settings, system]) === false) return 'its distrust of this folder'
  const layers = [defaults, settings, parseFile('.gemini/settings.json'), system].map(
    (layer) => layer.hooksConfig ?? {},
  )
  if (layers.findLast(({ enabled }) => enabled !== undefined)?.enabled === false)
    return 'hooksConfig.enabled in its settings'
  const { command } = Object.values(hooks)[0][0].hooks[0]
  return layers.some(({ disabled }) => disabled?.includes?.(command))
    ? 'hooksConfig.disabled in its settings'
    : undefined
}

function add() {
  const before = read(SETTINGS)
  const settings = withoutOwnHooks(parse(before))
  const cause = hooksOffBy(settings)
  if (cause)
    console.error(`pawl: gemini's hooks are switched off by ${cause}, so its tool calls will not be steps of their own`)
  settings.hooks ??= {}
  for (const [event, own] of Object.entries(hooks)) settings.hooks[event] = [...(settings.hooks[event] ?? []), ...own]
  const after = format({ ...settings, ...(mcpServers && { mcpServers }) })
  fs.mkdirSync(directory, { recursive: true })
  // Any command could read a copy of settings that hold secrets. The next session starts from the host's anyway.
  write(ORIGINAL, read(ORIGINAL) ?? JSON.stringify({ before: isPrivate ? '{}' : before }))
  write(SETTINGS, after)
  // An @ would import a file.
  const block = `\n<!-- pawl -->\n${briefing.replace(/(^|\s)@/g, '$1\\@')}<!-- /pawl -->\n`
  write(CONTEXT, (read(CONTEXT) ?? '').replace(BLOCK, '') + block)
}

function remove() {
  if (read(ORIGINAL) === null) return
  const { before } = JSON.parse(read(ORIGINAL))
  const original = parse(before)
  const now = { ...withoutOwnHooks(parse(read(SETTINGS))), ...(mcpServers && { mcpServers: original.mcpServers }) }
  if (!original.hooks && JSON.stringify(now.hooks) === '{}') now.hooks = undefined
  write(SETTINGS, format(now) === format(original) ? before : format(now))
  write(CONTEXT, read(CONTEXT)?.replace(BLOCK, '') || null)
  write(ORIGINAL, null)
}

try {
  if (verb === 'add') add()
  else remove()
} catch (error) {
  console.error(`pawl: cannot ${verb} its hooks in ${SETTINGS}: ${error.message}`)
  process.exit(125)
}
