// Parses the hook events of all supported agents into one form.
import { posix } from 'node:path'
import { z } from 'zod'
import { PawlError } from '../../model/errors.ts'
import type { OpenCall } from '../../protocol/supervisor.ts'
import { sha256 } from '../../tree/content.ts'

const word = z.string().optional().catch(undefined)
const EVENT = z.object({
  hook_event_name: z.string(),
  session_id: word,
  agent_id: word,
  cwd: word,
  url: word,
  prompt: word,
  prompt_id: z.string().max(100).optional().catch(undefined),
  transcript_path: word,
  task_subject: word,
  task_description: word,
  tool_name: word,
  tool_use_id: word,
  error: word,
  tool_input: z.record(z.string(), z.unknown()).catch({}),
  tool_response: z.unknown().optional(),
})

export type HookEvent = z.output<typeof EVENT>

/** Maps Gemini CLI's event names to Claude Code's. */
const ALIASES: Record<string, string> = {
  BeforeTool: 'PreToolUse',
  AfterTool: 'PostToolUse',
  BeforeAgent: 'UserPromptSubmit',
  AfterAgent: 'Stop',
}

const SHELL = /^(bash|powershell|shell|exec_command|run_shell_command)$/i
/** Tools that change part of a file that they name. The agent expects that change, so it is not reported. */
const EDIT = /^((multi|notebook)?edit|replace|(apply_)?patch)$/i
const WRITE = /^write(_file)?$/i
const FETCH = /^((google_)?web_?(fetch|search)|codesearch|(read|list)_?mcp_?resource.*|mcp_.*)$/i
/** Tools that start a subagent. */
export const SUBAGENT = /^(agent|task|invoke_agent|spawn_agent)$/i
const READ =
  /^(read(_file|_many_files)?|grep(_search)?|glob|ls|list(_directory)?|view_image|tool_?search|(todo_?write|write_todos)|task(create|update|list|get)|askuserquestion|question)$/i

export interface ToolCall extends Omit<OpenCall, 'tag' | 'paths'> {
  id: string
  name: string
  paths: string[]
  /** The command, URL or query that the call's step shows. */
  subject: string | undefined
  isEdit: boolean
  startsSubagent: boolean
  /** The MCP server that the tool belongs to. */
  server: string | undefined
  /** Where the call fetches text from, if it does. */
  source: string | undefined
}

export function parseEvent(body: Buffer): HookEvent {
  try {
    return EVENT.parse(JSON.parse(body.toString()))
  } catch {
    throw new PawlError('invalid', 'bad request: the body is no hook event')
  }
}

export function kindOf({ hook_event_name: name }: HookEvent): string {
  return ALIASES[name] ?? name
}

export function callOf({
  tool_name: name = 'tool',
  tool_use_id: id,
  tool_input: input,
  cwd = '/',
}: HookEvent): ToolCall {
  const field = (...names: string[]): string | undefined =>
    names.map((each) => input[each]).find((value): value is string => typeof value === 'string' && value !== '')
  const server = /^mcp__(.+?)__/.exec(name)?.[1] ?? (name.startsWith('mcp_pawl_') ? 'pawl' : undefined)
  const [isEdit, isShell, startsSubagent] = [EDIT, SHELL, SUBAGENT].map((kind) => kind.test(name)) as [
    boolean,
    boolean,
    boolean,
  ]
  const fetches = FETCH.test(name) && server !== 'pawl'
  const does = fetches
    ? 'fetch'
    : isEdit || WRITE.test(name)
      ? 'write'
      : startsSubagent || READ.test(name)
        ? 'read'
        : 'anything'
  const patched = isEdit
    ? (field('command', 'patchText', 'input')?.match(/(?<=^\*\*\* (?:\w+ File|Move to): ).+/gm) ?? [])
    : []
  const named =
    does === 'write' || does === 'read'
      ? (field('file_path', 'filePath', 'notebook_path', 'dir_path', 'path') ?? [])
      : []
  const command = isShell ? field('command', 'cmd') : undefined
  const address = /https?:\/\/([^\s/?#]+@)?([^\s/?#]+)/.exec(field('url', 'prompt') ?? '')?.[2]
  return {
    // Gemini CLI gives a call no id.
    id: id ?? sha256(`${name} ${command ?? JSON.stringify([named, patched])}`),
    name,
    does,
    command,
    isEdit,
    startsSubagent,
    server,
    paths: [named, patched].flat().map((path) => posix.resolve(cwd, path)),
    subject: command ?? field('url', 'query', 'pattern', 'description', 'subject'),
    source: fetches ? (server ? `the MCP server ${server}` : (address ?? `the results of ${name}`)) : undefined,
  }
}

/**
 * A call's exit code and output, as the agent reports them. Only a shell's output is kept, because another tool's may
 * be the content of a closed file.
 */
export function outcomeOf(event: HookEvent, call: ToolCall): { exitCode: number | undefined; output: string } {
  const { hook_event_name: name, tool_response: response, error } = event
  const fields = (typeof response === 'string' ? { stdout: response } : (response ?? {})) as Record<string, unknown>
  const text = [error, fields.stdout, fields.stderr, fields.llmContent]
    .filter((part) => typeof part === 'string')
    .join('')
  const hasFailed = name === 'PostToolUseFailure' || Boolean(fields.error)
  const stated = /^Exit code (\d+)/.exec(error ?? '') ?? /^Exit Code: (\d+)$/m.exec(String(fields.llmContent))
  // Codex does not say how a command ended.
  const unstated = hasFailed ? 1 : typeof response === 'string' && call.command ? undefined : 0
  return {
    exitCode: typeof fields.exit === 'number' ? fields.exit : stated ? Number(stated[1]) : unstated,
    output: call.command ? text : (error ?? ''),
  }
}
