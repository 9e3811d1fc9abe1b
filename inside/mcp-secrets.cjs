// Prints the shell script that starts one of Claude Code's MCP servers with the variables and arguments that were taken
// out of its entry. The script's own arguments are the entry's command line. Only the agent's own processes can read FILE.
// Usage: mcp-secrets.cjs FILE PROJECT NAME, where PROJECT is empty for a server of the user's own
const { readFileSync } = require('node:fs')

const [file, project, name] = process.argv.slice(2)
const quoted = (text) => `'${String(text).replaceAll("'", "'\\''")}'`
/** Claude Code has filled these in already. */
const hasReference = (text) => String(text).includes('${')

try {
  const state = JSON.parse(readFileSync(file, 'utf8'))
  const { args = [], env = {} } = (project ? state.projects[project] : state).mcpServers[name]
  for (const [variable, value] of Object.entries(env))
    if (/^[a-z_]\w*$/i.test(variable) && !hasReference(value)) console.log(`export ${variable}=${quoted(value)}`)
  console.log(`exec "$1" ${args.map((word, at) => (hasReference(word) ? `"\${${at + 2}}"` : quoted(word))).join(' ')}`)
} catch (error) {
  console.error(`pawl: cannot get the settings of the MCP server ${name}: ${error.message}`)
  process.exit(125)
}
