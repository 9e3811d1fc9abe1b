// opencode has plugins and no hooks. This one sends pawl's daemon the events that the other agents' hooks do.
export const Pawl = async ({ directory: cwd }) => {
  /** For each conversation: its parent, its briefing, and what the model has still to be told. */
  const conversations = new Map()
  const conversation = (id) => conversations.get(id) ?? conversations.set(id, { untold: [] }).get(id)
  let servers = []

  async function send(name, id, fields = {}) {
    const event = { hook_event_name: name, session_id: id, agent_id: conversation(id).parent && id, cwd, ...fields }
    const sent = fetch('http://127.112.97.119/v1/agent-hook', { method: 'POST', body: JSON.stringify(event) })
    // Hooks enforce nothing, so the agent goes on without them.
    const answer = await sent.then((response) => response.json()).catch(() => ({}))
    return answer.hookSpecificOutput?.additionalContext ?? ''
  }
  const call = (tool, id, input) => {
    const server = servers.find((name) => tool.startsWith(`${name.replace(/[^\w-]/g, '_')}_`))
    return {
      tool_name: server ? `mcp__${server}__${tool.slice(server.length + 1)}` : tool,
      tool_use_id: id,
      tool_input: input,
    }
  }

  return {
    config(config) {
      const allowed = process.env.PAWL_MCP_SERVERS && JSON.parse(process.env.PAWL_MCP_SERVERS)
      if (allowed) config.mcp = allowed
      servers = Object.keys(config.mcp ?? {})
    },
    async 'chat.message'({ sessionID }, { parts = [] } = {}) {
      const prompt = parts
        .flatMap(({ type, synthetic, text }) => (type === 'text' && !synthetic ? text : []))
        .join('\n')
      conversation(sessionID).untold = [await send('UserPromptSubmit', sessionID, { prompt })]
    },
    async 'tool.execute.before'({ tool, sessionID, callID }, { args }) {
      await send('PreToolUse', sessionID, call(tool, callID, args))
    },
    async 'tool.execute.after'({ tool, sessionID, callID, args }, result) {
      const response = { stdout: tool === 'bash' ? result?.output : undefined, exit: result?.metadata?.exit }
      const context = await send('PostToolUse', sessionID, { ...call(tool, callID, args), tool_response: response })
      if (context && typeof result?.output === 'string') result.output += `\n\n${context}`
      else if (context) conversation(sessionID).untold.push(context)
    },
    async 'experimental.session.compacting'({ sessionID }) {
      await send('PreCompact', sessionID)
      conversation(sessionID).briefing = undefined
    },
    async 'experimental.chat.system.transform'({ sessionID }, { system }) {
      if (!sessionID) return
      const own = conversation(sessionID)
      own.briefing ??= send(own.parent ? 'SubagentStart' : 'SessionStart', sessionID)
      system.push(...(await Promise.all([own.briefing, ...own.untold])).filter(Boolean))
    },
    event({ event: { type, properties } }) {
      const { info, part, sessionID } = properties ?? {}
      if (type === 'session.created') conversation(info.id).parent = info.parentID
      if (type === 'session.idle') void send('Stop', sessionID)
      if (type !== 'message.part.updated' || part.type !== 'tool' || part.state.status !== 'error') return
      const failed = { ...call(part.tool, part.callID, part.state.input), error: part.state.error }
      conversation(part.sessionID).untold.push(send('PostToolUseFailure', part.sessionID, failed))
    },
  }
}
