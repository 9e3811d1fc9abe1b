import { existsSync } from 'node:fs'
import { fileURLToPath } from 'node:url'
import type { Command } from 'commander'
import { type Common, connection, inWorkspace, openWorkspace } from '../context.ts'

export function mcp(program: Command): void {
  inWorkspace(program.command('mcp').description('serve the handover verbs over MCP on stdio, as an agent')).action(
    async (options: Common) => {
      const workspace = await openWorkspace(options)
      // The copy of pawl inside a workspace lacks the MCP bundle until it is needed, so ask the daemon to add it.
      if (!existsSync(fileURLToPath(new URL('mcp.cjs', import.meta.url))))
        await connection().json(`POST /workspaces/${workspace.id}/mcp`)
      const { serveMcp } = await import('../../adapters/mcp.ts')
      await serveMcp(workspace)
    },
  )
}
